-- KEYS: a stream's fences. ARGV: a reader, and a random number. Returns the reader's new token, which shuts out every
-- earlier one. A counter would repeat itself after a restore.
-- Dropping a token is always safe, as its session then takes another. So those of removed readers do not pile up.
-- The key has no TTL, since a full Redis could then evict it as fast as it is written.
local now, month = redis.call('TIME')[1], 30 * 86400
local fences = redis.call('HGETALL', KEYS[1])
for i = 1, #fences, 2 do
    if now - (fences[i + 1]:match('^%d+') or 0) > month then redis.call('HDEL', KEYS[1], fences[i]) end
end
local token = now .. ' ' .. ARGV[2]
redis.call('HSET', KEYS[1], ARGV[1], token)
return token
