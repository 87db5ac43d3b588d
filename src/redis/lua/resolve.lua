-- ARGV: the reader and the remedy, then for each message its position and its record, as add_record takes that.
-- Returns how many it changed.
local reader, remedy, touched, count = ARGV[1], ARGV[2], {}, 0
for i = 3, #ARGV, 5 do
    local position = padded(ARGV[i])
    local about = read_held(reader .. ':' .. position)
    if about and (about.due == never or remedy == 'erase') then
        touched[about.lane], count = true, count + 1
        about.due, about.attempts = now, 0
        write_held(reader, position, about, remedy == 'replay' and about or nil)
        add_record(i + 1)
    end
end
index_lanes(reader, touched)
announce('held')
return count
