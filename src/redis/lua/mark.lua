-- KEYS: a hash. A write that leaves no trace and goes only to the replicas. A WAIT after it covers all that came before.
redis.set_repl(redis.REPL_REPLICA)
redis.call('HSET', KEYS[1], 'mark', '')
redis.call('HDEL', KEYS[1], 'mark')
