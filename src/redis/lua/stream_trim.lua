-- KEYS: a stream and its stored retention. ARGV: the group, the consumer's retention, where to start, and 'store' if
-- that retention is explicit. Looks at up to 100 entries, and trims those that are ours, older than both retentions,
-- and acknowledged by every group. Forgets consumers that are long gone.
-- Returns how many entries went, where to go on or '', and how many were spared for being pending.
local stream = KEYS[1]
local function length(text) return tonumber(text) or math.huge end
local own, stored = length(ARGV[2]), length(redis.call('GET', KEYS[2]) or -1)
if ARGV[4] == 'store' and own > stored then redis.call('SET', KEYS[2], ARGV[2]) end
local retention = math.max(own, stored)

local function map(list)
    local result = {}
    for i = 1, #list, 2 do result[list[i]] = list[i + 1] end
    return result
end
for _, list in ipairs(redis.call('XINFO', 'CONSUMERS', stream, ARGV[1])) do
    local consumer = map(list)
    if consumer.pending == 0 and consumer.idle > 3600e3 then redis.call('XGROUP', 'DELCONSUMER', stream, ARGV[1], consumer.name) end
end
if retention == math.huge then return {0, '', 0} end

-- Ids have more digits than a number here can hold.
local function sortable(id)
    return (id:gsub('%d+', function(part) return ('0'):rep(20 - #part) .. part end))
end
local time = redis.call('TIME')
local last = string.format('%d', math.max(time[1] * 1e3 + time[2] / 1e3 - retention, 0))
local read_to, owing = nil, {}
for _, list in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
    local group = map(list)
    local delivered = sortable(group['last-delivered-id'])
    if not read_to or delivered < read_to then read_to = delivered end
    if group.pending > 0 then owing[#owing + 1] = group.name end
end
local function is_pending(id)
    for _, group in ipairs(owing) do
        if redis.call('XPENDING', stream, group, id, id, 1)[1] then return true end
    end
end
local entries, trimmed, spared = redis.call('XRANGE', stream, ARGV[3], last, 'COUNT', 100), 0, 0
for _, entry in ipairs(entries) do
    if sortable(entry[1]) > read_to then return {trimmed, '', spared} end
    if entry[2][1] == 'outbox.id' then
        if is_pending(entry[1]) then spared = spared + 1 else trimmed = trimmed + redis.call('XDEL', stream, entry[1]) end
    end
end
return {trimmed, #entries == 100 and '(' .. entries[100][1] or '', spared}
