-- Returns the revision, the timeline, the live candidates with their readers, and the readers.
local candidates, readers = {}, {}
for owner, claim in pairs(fields('candidate:')) do
    if tonumber(claim:match('%d+')) > now then candidates[#candidates + 1] = {owner, claim} end
end
for reader, definition in pairs(fields('reader:')) do
    local lease, from, to = read_lease(reader), '[' .. reader .. ':', '(' .. reader .. ';'
    readers[#readers + 1] = {definition, call('HGET', state, 'checkpoint:' .. reader), lease.expires > now and lease.owner or '',
                             call('ZLEXCOUNT', schedule, from, to), call('ZLEXCOUNT', dead, from, to)}
end
return {call('HGET', state, 'revision') or '0', timeline(), candidates, readers}
