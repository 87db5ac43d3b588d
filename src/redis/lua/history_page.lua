-- ARGV: the most records, and an id or ''. With '', then a part and the place in it to start before.
-- Returns members of the history, newest first.
local most, id = ARGV[1], ARGV[2]
if id == '' then return call('ZRANGE', history, '(' .. ARGV[3] .. ARGV[4], '[' .. ARGV[3], 'BYLEX', 'REV', 'LIMIT', 0, most) end
local found = {}
for _, place in ipairs(call('ZRANGE', history_ids, '(' .. id .. '\255', '[' .. id, 'BYLEX', 'REV', 'LIMIT', 0, most)) do
    for _, member in ipairs(starting(history, place:sub(33) .. place:sub(17, 32) .. id, most - #found)) do
        found[#found + 1] = member
    end
end
return found
