-- ARGV: the reader, 'replay' or 'discard', and positions. Returns how many of those were dead.
local reader, touched, count = ARGV[1], {}, 0
for i = 3, #ARGV do
    local position = padded(ARGV[i])
    local about = read_held(reader .. ':' .. position)
    if about and about.due == never then
        touched[about.lane], count = true, count + 1
        about.due, about.attempts = now, 0
        write_held(reader, position, about, ARGV[2] == 'replay' and about or nil)
    end
end
index_lanes(reader, touched)
announce('held')
return count
