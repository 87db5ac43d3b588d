-- Shuts out release 0.1, which would get received records and expiry wrong. KEYS start with state.
if tonumber(redis.call('HGET', KEYS[1], 'oldest_format') or 0) < 2 then redis.call('HSET', KEYS[1], 'oldest_format', 2) end
