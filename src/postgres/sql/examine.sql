-- $1 is the age in microseconds from which a transaction is old. Other users' transactions show only to a role
-- that has pg_read_all_stats.
SELECT 'privileges', 'this role cannot run a relay, as it lacks ' || string_agg(what, ', ')
       || ': if it should, apply the grants of `outboxctl migrate --print --relay ROLE`', true
FROM (SELECT privilege || ' on ' || relation,
             CASE WHEN relation IN ('wake', 'checked_until', 'moving', 'barrier', 'positions')
                  THEN has_sequence_privilege('@schema@.' || relation, privilege)
                  ELSE has_table_privilege('@schema@.' || relation, privilege) END
      FROM (VALUES ('INSERT', 'log'), ('DELETE', 'log'), ('UPDATE', 'readers'), ('INSERT', 'held'), ('INSERT', 'lanes'),
                   ('INSERT', 'candidates'), ('DELETE', 'dedup'), ('UPDATE', 'scheduled'), ('DELETE', 'scheduled'),
                   ('DELETE', 'inbox'), ('UPDATE', 'retentions'),
                   ('UPDATE', 'wake'), ('UPDATE', 'moving'), ('UPDATE', 'barrier'),
                   ('UPDATE', 'checked_until'), ('USAGE', 'positions')) AS needed (privilege, relation)
      UNION ALL
      VALUES ('UPDATE on state', has_column_privilege('@schema@.state', 'inbox_horizon', 'UPDATE')),
             ('EXECUTE on repair_sequence', has_function_privilege('@schema@.repair_sequence()', 'EXECUTE'))
     ) AS rights (what, granted)
WHERE NOT granted
-- An operator's role is meant to lack them.
HAVING count(*) > 0 AND has_table_privilege('@schema@.candidates', 'INSERT')
UNION ALL
SELECT 'old_transaction', 'process ' || pid || ' has had a transaction open for '
       || floor(date_part('epoch', now() - xact_start)) || ' s, which keeps dead rows and maybe gaps: end it', true
FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND xact_start < now() - $1 * interval '1 microsecond'
UNION ALL
SELECT 'old_transaction', 'transaction ' || transaction || ' has been prepared for '
       || floor(date_part('epoch', now() - prepared)) || ' s: COMMIT PREPARED or ROLLBACK PREPARED it', true
FROM pg_prepared_xacts WHERE database = current_database() AND prepared < now() - $1 * interval '1 microsecond'
