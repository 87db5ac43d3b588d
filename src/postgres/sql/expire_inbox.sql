-- Deletes up to $2 entries from before $1, and records the time of the newest deleted entry.
WITH gone AS (
    DELETE FROM @schema@.inbox WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM @schema@.inbox WHERE handled_at < 'epoch'::timestamptz + $1 * interval '1 microsecond'
        ORDER BY handled_at LIMIT $2))
    RETURNING handled_at
), noted AS (
    UPDATE @schema@.state SET inbox_horizon = greatest(inbox_horizon, (SELECT max(handled_at) FROM gone))
    WHERE EXISTS (SELECT FROM gone)
)
SELECT count(*) FROM gone
