SELECT name, 'PostgreSQL has ' || name || ' off. A waiver is safe where ' || safe_where
             || '. Anywhere else a power cut can lose or damage commits: turn it on'
FROM (VALUES ('fsync', 'a storage service makes commits durable by itself, as Neon''s does'),
             ('full_page_writes', 'the storage never writes part of a page, as on ZFS')) AS setting (name, safe_where)
WHERE current_setting(name) = 'off'
UNION ALL
SELECT 'unlogged', '@name@.' || relname || ' is unlogged, so a crash empties it: ALTER it SET LOGGED'
FROM pg_class WHERE relnamespace = '@schema@'::regnamespace AND relkind IN ('r', 'S') AND relpersistence <> 'p'
     AND relname IN ('state', 'positions', 'barrier', 'log', 'dedup', 'readers', 'held', 'lanes', 'scheduled', 'turns',
                     'inbox', 'retentions', 'removals', 'passed', 'history')
UNION ALL
SELECT 'sequence_cache', '@name@.positions has CACHE ' || seqcache || ', so messages can be missed: ALTER it to CACHE 1'
FROM pg_sequence WHERE seqrelid = '@schema@.positions'::regclass AND seqcache <> 1
