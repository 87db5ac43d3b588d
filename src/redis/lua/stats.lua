-- Returns the time, the last position, the bytes used (estimated, and 0 where MEMORY is blocked) and how many are scheduled.
local bytes = 0
for _, key in ipairs(KEYS) do bytes = bytes + (tonumber(redis.pcall('MEMORY', 'USAGE', key)) or 0) end
return {now, call('HGET', state, 'position') or '0', bytes, call('ZCARD', timers)}
