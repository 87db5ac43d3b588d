-- ARGV: the most messages and bytes, then an id, or '' and a due time and turn to start after, then '1' for bodies.
-- Returns whether a limit was reached, then for each message its turn and its entry, stamped with the due time.
local most, bytes_left, page, members = tonumber(ARGV[1]), tonumber(ARGV[2]), {}, {}
if ARGV[3] == '' then
    members = call('ZRANGE', timers, '[' .. padded(ARGV[4]) .. padded(ARGV[5] + 1), '+', 'BYLEX', 'LIMIT', 0, most)
elseif call('HEXISTS', timer_of, ARGV[3]) == 1 then
    members = {call('HGET', timer_of, ARGV[3]):sub(1, 32) .. ARGV[3]}
end
for _, member in ipairs(members) do
    local entry = struct.pack('>d', member:sub(1, 16)) .. (call('HGET', scheduled, member:sub(33)) or '')
    page[#page + 1] = {member:sub(17, 32), ARGV[6] == '1' and entry or without_body(entry)}
    bytes_left = bytes_left - least_size(entry)
    if #page >= most or bytes_left <= 0 then return {1, page} end
end
return {0, page}
