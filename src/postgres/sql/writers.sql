-- The transactions that may hold a position which is not visible yet. The lock on the sequence comes before
-- the position, and lasts to the end even past a savepoint's rollback; the log's own lock does neither.
-- The top-level transaction id is looked up only for those named in $1.
WITH locks AS MATERIALIZED (SELECT * FROM pg_locks)
SELECT virtualtransaction, coalesce(pid, 0)::bigint,
       CASE WHEN virtualtransaction = ANY ($1::text[]) THEN (
           SELECT min(own.transactionid::text::bigint) FROM locks AS own
           WHERE own.virtualtransaction = writer.virtualtransaction AND own.mode = 'ExclusiveLock'
                 AND own.transactionid = ANY (ARRAY(SELECT open::xid FROM pg_snapshot_xip(pg_current_snapshot()) AS open)))
       END
FROM locks AS writer
WHERE relation = '@schema@.positions'::regclass AND mode = 'RowExclusiveLock'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
