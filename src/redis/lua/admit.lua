-- An enqueue with deduplication or due times. ARGV: the window in microseconds, then for each message its
-- deduplication field, due time, place in the index of names (each '' for none) and entry. Returns the 16-byte ids.
local fresh, later, ids, firsts = {}, {}, {}, {}
for i = 2, #ARGV, 4 do
    local field, entry = ARGV[i], ARGV[i + 3]
    local id = firsts[field] or tonumber(call('ZSCORE', dedup_expiry, field) or 0) > now and call('HGET', dedup, field)
    if not id then
        id = entry:sub(2, 17)
        if ARGV[i + 1] == '' then fresh[#fresh + 1] = entry else later[#later + 1] = {id, ARGV[i + 1], ARGV[i + 2], entry} end
        if field ~= '' then firsts[field] = id end
    end
    ids[#ids + 1] = id
end
if #fresh > 0 then
    @append@
end
for _, timer in ipairs(later) do set_timer(unpack(timer)) end
-- Last, so that a failure cannot leave a key that stands for no message.
for field, id in pairs(firsts) do
    call('HSET', dedup, field, id)
    call('ZADD', dedup_expiry, now + ARGV[1], field)
end
return table.concat(ids)
