-- ARGV: a part, the time to delete up to, and the most records. Returns how many went.
local part = ARGV[1]
local members = call('ZRANGE', history, '[' .. part, '(' .. part .. padded(ARGV[2]), 'BYLEX', 'LIMIT', 0, ARGV[3])
for _, member in ipairs(members) do
    call('ZREM', history, member)
    call('ZREM', history_ids, member:sub(18, 33) .. member:sub(2, 17) .. part)
end
return #members
