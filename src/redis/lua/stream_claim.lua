-- KEYS: a stream. ARGV: the group, the claimant, the consumer to claim from, the least idle time, where to start,
-- and the delivery count up to which a claim raises it. The count is one more than the attempts spent.
-- Returns where to go on or '', the ids that are gone, and an id and a delivery count for each one claimed.
local stream, group, claimed, gone = KEYS[1], ARGV[1], {}, {}
local pending = redis.call('XPENDING', stream, group, 'IDLE', ARGV[4], ARGV[5], '+', 1000, ARGV[3])
for _, one in ipairs(pending) do
    local id, _, idle, count = unpack(one)
    -- One that has been idle since 1970 was handed over.
    if count < tonumber(ARGV[6]) and idle < 1e12 then count = count + 1 end
    if redis.call('XCLAIM', stream, group, ARGV[2], 0, id, 'RETRYCOUNT', count, 'JUSTID')[1] then
        claimed[#claimed + 1] = {id, count}
    else
        gone[#gone + 1] = id
    end
end
return {#pending == 1000 and '(' .. pending[1000][1] or '', gone, claimed}
