-- Stands for @append@: adds the entries in `fresh` to the log, at the time `now`. KEYS start with state, log, entries.
local at = redis.call('HINCRBY', KEYS[1], 'position', #fresh) - #fresh
-- A counter that was deleted must not hand out the positions of entries that are still there.
if at == 0 then
    at = tonumber(redis.call('ZRANGE', KEYS[2], -1, -1, 'WITHSCORES')[2] or 0)
    redis.call('HINCRBY', KEYS[1], 'position', string.format('%d', at))
end
if at + #fresh >= 2 ^ 53 then return redis.error_reply('outbox: positions are used up') end
local stamp = struct.pack('>d', now)
for i = 1, #fresh do
    local position = string.format('%d', at + i)
    redis.call('HSET', KEYS[3], position, stamp .. fresh[i])
    redis.call('ZADD', KEYS[2], position, position .. ':' .. #fresh[i])
end
redis.pcall('SPUBLISH', KEYS[1], '')
