-- ARGV: the reader, then lanes. Returns those that have held messages.
local found = {}
for i = 2, #ARGV do
    if call('HEXISTS', heads, ARGV[1] .. ':' .. ARGV[i]) == 1 then found[#found + 1] = ARGV[i] end
end
return found
