-- ARGV: the reader, the most messages and bytes, '1' for bodies, and then 'due', a topic and the lanes to leave out;
-- 'dead' and a position to start after; or 'queued' and a lane and a position to start after, if any.
-- Returns whether a limit was reached, then for each message its position, entry and what is known of it.
local reader, most, bytes_left, page = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), {}

-- False once the page is full.
local function add(members)
    for _, member in ipairs(members) do
        local name = reader .. ':' .. member:sub(-16)
        local entry, about = call('HGET', held, name), read_held(name)
        page[#page + 1] = {member:sub(-16), ARGV[4] == '1' and entry or without_body(entry), about.lane, about.attempts,
                           about.due <= now and 1 or 0, about.reason, about.first, about.last, about.due < never and about.due}
        bytes_left = bytes_left - least_size(entry)
        if #page >= most or bytes_left <= 0 then return false end
    end
    return true
end

if ARGV[5] == 'dead' then
    return {add(starting(dead, reader .. ':', most, '(' .. reader .. ':' .. padded(ARGV[6]))) and 0 or 1, page}
end
if ARGV[5] == 'queued' then
    local from = ARGV[6] and '(' .. reader .. ':' .. ARGV[6] .. ':' .. padded(ARGV[7])
    return {add(starting(queues, reader .. ':', most, from)) and 0 or 1, page}
end
local prefix, left_out = reader .. ':' .. ARGV[6] .. ' ', {}
for i = 7, #ARGV do left_out[ARGV[i]] = true end
for _, member in ipairs(call('ZRANGE', lanes, '[' .. prefix, '(' .. prefix .. padded(now + 1), 'BYLEX', 'LIMIT', 0, most + #ARGV - 6)) do
    local lane = member:sub(#prefix + 17)
    if not left_out[lane] and not add(starting(queues, reader .. ':' .. lane .. ':', most - #page)) then return {1, page} end
end
return {0, page}
