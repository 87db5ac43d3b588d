-- Deletes up to ARGV[1] items: expired deduplication keys, then what removed readers left behind.
-- Instances that are gone are tidied away too, and not counted.
local left = tonumber(ARGV[1])
for _, field in ipairs(call('ZRANGE', dedup_expiry, '-inf', text(now), 'BYSCORE', 'LIMIT', 0, left)) do
    call('HDEL', dedup, field)
    call('ZREM', dedup_expiry, field)
    left = left - 1
end
for reader in pairs(fields('removed:')) do
    local touched = {}
    for _, member in ipairs(starting(queues, reader .. ':', left)) do
        local about = read_held(reader .. ':' .. member:sub(-16))
        touched[about.lane], left = true, left - 1
        write_held(reader, member:sub(-16), about, nil)
    end
    index_lanes(reader, touched)
    if left > 0 then call('HDEL', state, 'removed:' .. reader) end
end
for owner, claim in pairs(fields('candidate:')) do
    if tonumber(claim:match('%d+')) < now - 60e6 then call('HDEL', state, 'candidate:' .. owner) end
end
return ARGV[1] - left
