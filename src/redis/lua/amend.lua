-- ARGV: the revision and timeline seen, then for each reader its id, '1' if paused, and a new checkpoint or ''.
if not raise_revision(ARGV[1], ARGV[2]) then return 0 end
for i = 3, #ARGV, 3 do
    local reader, lease = ARGV[i], read_lease(ARGV[i])
    if ARGV[i + 1] == '1' then call('HSET', state, 'paused:' .. reader, '') else call('HDEL', state, 'paused:' .. reader) end
    if lease.expires <= now then write_lease(reader, {epoch = lease.epoch + 1, serial = lease.serial, expires = 0, owner = ''}) end
    if ARGV[i + 2] ~= '' then call('HSET', state, 'checkpoint:' .. reader, ARGV[i + 2], 'intent:' .. reader, '') end
end
announce('leases')
return 1
