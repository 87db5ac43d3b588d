-- ARGV: an id and its new due time. Returns 1 if it was scheduled, else 0.
local entry = call('HGET', scheduled, ARGV[1])
if not entry then return 0 end
set_timer(ARGV[1], ARGV[2], drop_timer(ARGV[1]) or '', entry)
return 1
