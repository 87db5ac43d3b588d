-- ARGV: ids. Returns how many of them were scheduled.
local count = 0
for _, id in ipairs(ARGV) do
    if drop_timer(id) then count = count + 1 end
end
return count
