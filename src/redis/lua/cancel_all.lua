-- ARGV: how the places in the index of names start, without the space that follows. Returns how many there were.
local members = call('ZRANGE', deadlines, '[' .. ARGV[1] .. ' ', '(' .. ARGV[1] .. '!', 'BYLEX')
for _, member in ipairs(members) do drop_timer(member:sub(-16)) end
return #members
