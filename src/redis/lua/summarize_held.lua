-- ARGV: the reader and the most lanes to list. Returns each topic with the time until it is due, and the lanes.
local prefix, topics, lanes = ARGV[1] .. ':', {}, {}
local first = starting(schedule, prefix, 1)[1]
while first do
    local topic, due = first:match(':(%S*) (' .. ('%d'):rep(16) .. ')')
    topics[#topics + 1] = {topic, tonumber(due) < never and due - now}
    first = starting(schedule, prefix, 1, '[' .. prefix .. topic .. '!')[1]
end
if call('ZLEXCOUNT', schedule, '[' .. prefix, '(' .. prefix .. '\255') > tonumber(ARGV[2]) then return {topics, false} end
for i, member in ipairs(starting(schedule, prefix, -1)) do lanes[i] = member:match(' (.*)'):sub(17) end
return {topics, lanes}
