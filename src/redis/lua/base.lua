-- Starts every script but the plain enqueue. The backend's name all the keys, so that none runs while the slot
-- is half moved. docs/formats.md has the layout.
local state, log, entries, dedup, dedup_expiry, held, attempts, queues, heads, lanes, dead,
      scheduled, timers, timer_of, deadlines, history, history_ids = unpack(KEYS)
local call = redis.call
local time = call('TIME')
local now = time[1] * 1e6 + time[2]
local never = 2 ^ 53

-- Lua's own conversion keeps only 14 digits.
local function text(number) return string.format('%d', number) end
local function padded(number) return string.format('%016d', number) end
local function announce(news) redis.pcall('SPUBLISH', state, news) end

-- `due` is '+' and a delay, or '@' and a time. `name` is a deadline's place in the index of names, or ''.
local function set_timer(id, due, name, entry)
    local at = (due:sub(1, 1) == '+' and now or 0) + due:sub(2)
    local timer = padded(at) .. padded(call('HINCRBY', state, 'turn', 1))
    call('HSET', scheduled, id, entry)
    call('HSET', timer_of, id, timer .. name)
    call('ZADD', timers, 0, timer .. id)
    if name ~= '' then call('ZADD', deadlines, 0, name .. id) end
    -- Movers look once a second anyway.
    if at < now + 2e6 then announce('scheduled') end
end

-- Returns its place in the index of names, or nothing if it was not scheduled.
local function drop_timer(id)
    local timer = call('HGET', timer_of, id)
    if not timer then return end
    call('ZREM', timers, timer:sub(1, 32) .. id)
    if #timer > 32 then call('ZREM', deadlines, timer:sub(33) .. id) end
    call('HDEL', timer_of, id)
    call('HDEL', scheduled, id)
    return timer:sub(33)
end
