-- ARGV: the revision and timeline seen, then for each reader its id, '1' if paused, a new checkpoint or '', and '1' to
-- restart it.
if not raise_revision(ARGV[1], ARGV[2]) then return 0 end
for i = 3, #ARGV, 4 do
    local reader, lease = ARGV[i], read_lease(ARGV[i])
    if ARGV[i + 1] == '1' then call('HSET', state, 'paused:' .. reader, '') else call('HDEL', state, 'paused:' .. reader) end
    if lease.expires <= now then lease.expires, lease.owner = 0, '' end
    if lease.expires == 0 or ARGV[i + 3] == '1' then lease.epoch = lease.epoch + 1 end
    write_lease(reader, lease)
    if ARGV[i + 2] ~= '' then call('HSET', state, 'checkpoint:' .. reader, ARGV[i + 2], 'intent:' .. reader, '') end
end
announce('leases')
return 1
