-- ARGV: the records, as add_record takes them.
for i = 1, #ARGV, 4 do add_record(i) end
return 0
