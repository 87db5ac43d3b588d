-- This role's commits with the text $1 that have waited for a standby for over $2 microseconds.
-- Their clients have given up by then.
SELECT pid FROM pg_stat_activity
WHERE wait_event = 'SyncRep' AND query = $1 AND usename = session_user
      AND query_start < now() - $2 * interval '1 microsecond'
