-- ARGV: the lease. Returns the serial, the checkpoint and the intent, or nothing if fenced.
local lease = fenced_lease(ARGV[1], ARGV[2], ARGV[3])
if not lease then return {} end
lease.serial = lease.serial + 1
write_lease(ARGV[1], lease)
return {lease.serial, call('HGET', state, 'checkpoint:' .. ARGV[1]), call('HGET', state, 'intent:' .. ARGV[1]) or ''}
