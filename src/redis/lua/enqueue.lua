-- The plain case, kept short as every byte is sent with each enqueue. ARGV: the entries.
local time = redis.call('TIME')
local now, fresh = time[1] * 1e6 + time[2], ARGV
@append@
return ''
