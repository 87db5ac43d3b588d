-- ARGV: the reader and the most lanes to list. Returns each topic with the time until it is due, and the lanes.
local prefix, topics, found = ARGV[1] .. ':', {}, {}
local first = starting(lanes, prefix, 1)[1]
while first do
    local topic, due = first:match(':(%S*) (' .. ('%d'):rep(16) .. ')')
    topics[#topics + 1] = {topic, tonumber(due) < never and due - now}
    first = starting(lanes, prefix, 1, '[' .. prefix .. topic .. '!')[1]
end
if call('ZLEXCOUNT', lanes, '[' .. prefix, '(' .. prefix .. '\255') > tonumber(ARGV[2]) then return {topics, false} end
for i, member in ipairs(starting(lanes, prefix, -1)) do found[i] = member:match(' (.*)'):sub(17) end
return {topics, found}
