-- ARGV: the fence (4), the checkpoint, the intent, how many releases, their positions, then for each hold its
-- position, lane, attempts, delay (negative if dead) and reason.
local reader, first_hold = ARGV[1], 8 + ARGV[7]
local lease = fenced_lease(reader, ARGV[2], ARGV[3])
if not lease or lease.serial ~= tonumber(ARGV[4]) then return 0 end
-- Nothing rolls back, so whatever can fail comes first.
for i = first_hold, #ARGV, 5 do
    if call('HEXISTS', entries, ARGV[i]) + call('HEXISTS', held, reader .. ':' .. padded(ARGV[i])) == 0 then
        return redis.error_reply('outbox: a message that was to be held is no longer in the log')
    end
end

lease.serial = lease.serial + 1
write_lease(reader, lease)
call('HSET', state, 'checkpoint:' .. reader, ARGV[5], 'intent:' .. reader, ARGV[6])
local touched = {}
for i = 8, first_hold - 1 do
    local position = padded(ARGV[i])
    local old = read_held(reader .. ':' .. position)
    if old then
        touched[old.lane] = true
        write_held(reader, position, old, nil)
    end
end
for i = first_hold, #ARGV, 5 do
    local position, delay, reason = padded(ARGV[i]), tonumber(ARGV[i + 3]), ARGV[i + 4]
    local name = reader .. ':' .. position
    local old = read_held(name)
    local about = old and read_held(name)
    if not old then
        local entry = call('HGET', entries, ARGV[i])
        call('HSET', held, name, entry)
        local topic = entry:sub(27, 26 + (entry:byte(26) or 0)):match('^[%w._-]+$')
        about = {topic = topic or '', reason = '', first = 0, last = 0}
    end
    touched[about.lane or ARGV[i + 1]], touched[ARGV[i + 1]] = true, true
    about.lane, about.attempts, about.due = ARGV[i + 1], tonumber(ARGV[i + 2]), delay < 0 and never or now + delay
    if reason ~= '' then about.reason, about.first, about.last = reason, about.first > 0 and about.first or now, now end
    write_held(reader, position, old, about)
end
index_lanes(reader, touched)
return 1
