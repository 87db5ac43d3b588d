-- Follows base.lua in every script of the backend.

-- The server's replication id, which a restart or a failover changes, and the outbox's origin, which a wipe changes.
local function timeline()
    return call('INFO', 'replication'):match('master_replid:(%x+)'):sub(1, 8) .. (call('HGET', state, 'origin') or '0000000')
end

-- Comes before anything that a timeline will have to protect. An origin is 7 hex digits, and never all zeros.
local function set_origin() call('HSETNX', state, 'origin', string.format('%07x', now % 0xfffffff + 1)) end

local function unchanged(revision, seen_timeline)
    return (call('HGET', state, 'revision') or '0') == revision and timeline() == seen_timeline
end

-- False if the catalog that was seen is out of date.
local function raise_revision(revision, seen_timeline)
    if not unchanged(revision, seen_timeline) then return false end
    set_origin()
    return call('HINCRBY', state, 'revision', 1)
end

-- The members of a sorted set that start with `prefix`, from `from` on.
local function starting(key, prefix, limit, from)
    return call('ZRANGE', key, from or '[' .. prefix, '(' .. prefix .. '\255', 'BYLEX', 'LIMIT', 0, limit)
end

-- No more than what an entry counts against a page's budget: its size without its time, format, id, topic and two
-- lengths. The client cuts the page exactly.
local function least_size(entry) return math.max(#entry - 36 - (entry:byte(26) or 0), 0) end

-- The values of the fields of `state` that start with `prefix`, by the rest of their name.
local function fields(prefix)
    local found = {}
    for _, name in ipairs(call('HKEYS', state)) do
        if name:sub(1, #prefix) == prefix then found[name:sub(#prefix + 1)] = call('HGET', state, name) end
    end
    return found
end

local function read_lease(reader)
    local epoch, serial, expires, owner = (call('HGET', state, 'lease:' .. reader) or ''):match('(%d+) (%d+) (%d+) (.*)')
    return epoch and {epoch = tonumber(epoch), serial = tonumber(serial), expires = tonumber(expires), owner = owner}
end

local function write_lease(reader, lease)
    call('HSET', state, 'lease:' .. reader, string.format('%d %d %d %s', lease.epoch, lease.serial, lease.expires, lease.owner))
end

local function fenced_lease(reader, epoch, seen_timeline)
    local lease = read_lease(reader)
    return lease and lease.epoch == tonumber(epoch) and timeline() == seen_timeline and lease
end

-- A held message is named by its reader and padded position.
local function read_held(name)
    local packed = call('HGET', attempts, name)
    return packed and cmsgpack.unpack(packed)
end

-- Stores what is known of a held message, or with no `about` deletes it. The lane must be indexed afterwards.
local function write_held(reader, position, old, about)
    local name = reader .. ':' .. position
    if old then call('ZREM', queues, reader .. ':' .. old.lane .. ':' .. position) end
    if about and about.due == never then call('ZADD', dead, 0, name) elseif old then call('ZREM', dead, name) end
    if about then
        call('HSET', attempts, name, cmsgpack.pack(about))
        call('ZADD', queues, 0, reader .. ':' .. about.lane .. ':' .. position)
    else
        call('HDEL', attempts, name)
        call('HDEL', held, name)
    end
end

-- Derives from each lane's head when the lane is due.
local function index_lanes(reader, touched)
    for lane in pairs(touched) do
        local name = reader .. ':' .. lane
        local old = call('HGET', heads, name)
        if old then call('ZREM', lanes, old) end
        local head = starting(queues, name .. ':', 1)[1]
        if head then
            local about = read_held(reader .. ':' .. head:sub(-16))
            local member = reader .. ':' .. about.topic .. ' ' .. padded(about.due) .. lane
            call('HSET', heads, name, member)
            call('ZADD', lanes, 0, member)
        elseif old then
            call('HDEL', heads, name)
        end
    end
end

-- Adds to the history. ARGV has the record's part, id, route and stored form from `at` on.
local function add_record(at)
    local part, id = ARGV[at], ARGV[at + 1]
    call('ZADD', history, 0, part .. padded(now) .. id .. ARGV[at + 2] .. ' ' .. ARGV[at + 3])
    call('ZADD', history_ids, 0, id .. padded(now) .. part)
end
