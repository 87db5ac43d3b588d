-- ARGV: the revision and timeline seen, how many readers to remove, their ids, then for each to add its id,
-- definition and checkpoint, and '1' if it is paused.
if not raise_revision(ARGV[1], ARGV[2]) then return 0 end
for i = 4, 3 + ARGV[3] do
    call('HDEL', state, 'reader:' .. ARGV[i], 'lease:' .. ARGV[i], 'checkpoint:' .. ARGV[i], 'intent:' .. ARGV[i],
         'paused:' .. ARGV[i], 'trouble:' .. ARGV[i])
    local last_removal = math.max(now, (call('HGET', state, 'last_removal') or 0) + 1)
    call('HSET', state, 'removed:' .. ARGV[i], '', 'last_removal', text(last_removal))
end
for i = 4 + ARGV[3], #ARGV, 4 do
    call('HSET', state, 'reader:' .. ARGV[i], ARGV[i + 1], 'checkpoint:' .. ARGV[i], ARGV[i + 2])
    if ARGV[i + 3] == '1' then call('HSET', state, 'paused:' .. ARGV[i], '') end
    -- A reader keeps its id through a wipe, which release 0.1 takes for the same timeline. So no epoch may come twice.
    write_lease(ARGV[i], {epoch = now, serial = 0, expires = 0, owner = ''})
end
announce('leases')
return 1
