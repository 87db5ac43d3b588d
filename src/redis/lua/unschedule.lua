-- ARGV: records, as add_record takes them. Returns how many of their messages were scheduled.
local count = 0
for i = 1, #ARGV, 4 do
    if drop_timer(ARGV[i + 1]) then
        add_record(i)
        count = count + 1
    end
end
return count
