#!lua
-- No flags, so a full Redis refuses the whole MULTI that this is in. Every byte here is sent with each enqueue.
-- KEYS: state, log, entries, and if deduplicating: dedup, dedup_expiry.
-- ARGV: the entries; if deduplicating, the window in microseconds and then a field (or '') before each entry.
-- Returns the 16-byte ids if deduplicating, else ''.
local time = redis.call('TIME')
local now, fresh, ids, firsts = time[1] * 1e6 + time[2], ARGV, {}, {}
if KEYS[4] then
    fresh = {}
    for i = 2, #ARGV, 2 do
        local field = ARGV[i]
        local id = firsts[field] or tonumber(redis.call('ZSCORE', KEYS[5], field) or 0) > now and redis.call('HGET', KEYS[4], field)
        if not id then
            id, fresh[#fresh + 1] = ARGV[i + 1]:sub(2, 17), ARGV[i + 1]
            if field ~= '' then firsts[field] = id end
        end
        ids[#ids + 1] = id
    end
end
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
-- Last, so that a failure cannot leave a key that stands for no message.
for field, id in pairs(firsts) do
    redis.call('HSET', KEYS[4], field, id)
    redis.call('ZADD', KEYS[5], now + ARGV[1], field)
end
redis.pcall('SPUBLISH', KEYS[1], '')
return table.concat(ids)
