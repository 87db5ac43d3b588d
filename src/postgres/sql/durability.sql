SELECT name, 'PostgreSQL has ' || name || ' off, so a power cut can lose or damage commits: turn it on'
FROM unnest(ARRAY['fsync', 'full_page_writes']) AS name WHERE current_setting(name) = 'off'
UNION ALL
SELECT 'unlogged', '@name@.' || relname || ' is unlogged, so a crash empties it: ALTER it SET LOGGED'
FROM pg_class WHERE relnamespace = '@schema@'::regnamespace AND relkind IN ('r', 'S') AND relpersistence <> 'p'
     AND relname IN ('state', 'positions', 'barrier', 'log', 'dedup', 'readers', 'held', 'lanes', 'scheduled', 'turns',
                     'inbox', 'retentions')
UNION ALL
SELECT 'sequence_cache', '@name@.positions has CACHE ' || seqcache || ', so messages can be missed: ALTER it to CACHE 1'
FROM pg_sequence WHERE seqrelid = '@schema@.positions'::regclass AND seqcache <> 1
