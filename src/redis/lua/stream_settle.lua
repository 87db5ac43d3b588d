-- KEYS: a stream and its reasons. ARGV: the group, the consumer, the poison consumer and an entry's id. Then, for
-- an entry of the consumer's: 'charge' and the attempts, or 'add', the attempts and the reason. Or, for poison:
-- 'replay' or 'discard'. Returns 1 if it was done, and 0 if the entry has another owner or none.
local stream, reasons, group, consumer, poison, id, action = KEYS[1], KEYS[2], unpack(ARGV)
local pending = redis.pcall('XPENDING', stream, group, id, id, 1)[1]
if not pending or pending[2] ~= (ARGV[6] and consumer or poison) then return 0 end
if action == 'charge' then return #redis.call('XCLAIM', stream, group, consumer, 0, id, 'RETRYCOUNT', ARGV[6] + 1, 'JUSTID') end
if action == 'add' then
    if not redis.call('XCLAIM', stream, group, poison, 0, id, 'RETRYCOUNT', ARGV[6], 'JUSTID')[1] then return 0 end
    redis.call('HSET', reasons, id .. ' ' .. group, ARGV[7])
    return 1
end
redis.call('HDEL', reasons, id .. ' ' .. group)
if action == 'discard' then return redis.call('XACK', stream, group, id) end
-- Idle since 1970, so that any consumer claims it. The count 0 marks a replay.
return #redis.call('XCLAIM', stream, group, 'outbox.replay', 0, id, 'TIME', 1, 'RETRYCOUNT', 0, 'JUSTID')
