-- Follows without_body.lua. KEYS: state, log, entries. ARGV: positions. Returns what HMGET would, without the bodies.
local found = {}
for i, position in ipairs(ARGV) do
    local entry = redis.call('HGET', KEYS[3], position)
    found[i] = entry and without_body(entry)
end
return found
