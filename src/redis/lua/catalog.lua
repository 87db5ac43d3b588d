-- Returns the revision, the timeline, the live candidates with their readers, the readers, how overdue the
-- first scheduled message is, the three retentions, and the time of the last removal.
local candidates, readers = {}, {}
for owner, claim in pairs(fields('candidate:')) do
    if tonumber(claim:match('%d+')) > now then candidates[#candidates + 1] = {owner, claim} end
end
for reader, definition in pairs(fields('reader:')) do
    local lease, from, to = read_lease(reader), '[' .. reader .. ':', '(' .. reader .. ';'
    readers[#readers + 1] = {definition, call('HGET', state, 'checkpoint:' .. reader), lease.expires > now and lease.owner or '',
                             call('ZLEXCOUNT', lanes, from, to), call('ZLEXCOUNT', dead, from, to),
                             call('HEXISTS', state, 'paused:' .. reader),
                             lease.expires > now and call('HGET', state, 'trouble:' .. reader) or ''}
end
local first = call('ZRANGE', timers, 0, 0)[1]
return {call('HGET', state, 'revision') or '0', timeline(), candidates, readers, first and math.max(now - first:sub(1, 16), 0) or 0,
        call('HMGET', state, 'retention:log', 'retention:inbox', 'retention:dead_letters'),
        call('HGET', state, 'last_removal') or '0'}
