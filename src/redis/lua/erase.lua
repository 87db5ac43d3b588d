-- ARGV: the revision and timeline seen, then the first and last position of each range. Returns how many went.
if not unchanged(ARGV[1], ARGV[2]) then return 0 end
local count = 0
for i = 3, #ARGV, 2 do
    local positions = call('ZRANGE', log, ARGV[i], ARGV[i + 1], 'BYSCORE')
    for n, member in ipairs(positions) do positions[n] = member:match('%d+') end
    for n = 1, #positions, 1000 do call('HDEL', entries, unpack(positions, n, math.min(n + 999, #positions))) end
    count = count + call('ZREMRANGEBYSCORE', log, ARGV[i], ARGV[i + 1])
end
return count
