-- ARGV: the revision and timeline seen, how many readers to remove, their ids, then an id, definition and
-- checkpoint for each to add.
if not unchanged(ARGV[1], ARGV[2]) then return 0 end
call('HINCRBY', state, 'revision', 1)
for i = 4, 3 + ARGV[3] do
    call('HDEL', state, 'reader:' .. ARGV[i], 'lease:' .. ARGV[i], 'checkpoint:' .. ARGV[i], 'intent:' .. ARGV[i],
         'paused:' .. ARGV[i], 'trouble:' .. ARGV[i])
    call('HSET', state, 'removed:' .. ARGV[i], '')
end
for i = 4 + ARGV[3], #ARGV, 3 do
    call('HSET', state, 'reader:' .. ARGV[i], ARGV[i + 1], 'checkpoint:' .. ARGV[i], ARGV[i + 2])
    write_lease(ARGV[i], {epoch = 0, serial = 0, expires = 0, owner = ''})
end
return 1
