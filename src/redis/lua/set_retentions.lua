-- ARGV: the revision and timeline seen, then the retentions of the log, the inbox and dead messages, each '' if absent.
if not raise_revision(ARGV[1], ARGV[2]) then return 0 end
call('HSET', state, 'retention:log', ARGV[3], 'retention:inbox', ARGV[4], 'retention:dead_letters', ARGV[5])
return 1
