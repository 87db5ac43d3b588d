-- Deletes up to $1 rows: expired deduplication keys, then what removed readers left behind.
-- Instances that are gone are tidied away too, and not counted.
WITH keys AS (
    DELETE FROM @schema@.dedup WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM @schema@.dedup WHERE expires_at <= now() ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED))
    RETURNING 1
), instances AS (
    DELETE FROM @schema@.candidates WHERE expires_at < now() - interval '1 minute'
), removed AS (
    WITH RECURSIVE walk (reader) AS (
        SELECT min(reader) FROM @schema@.lanes
        UNION ALL
        SELECT (SELECT min(reader) FROM @schema@.lanes WHERE reader > walk.reader) FROM walk WHERE reader IS NOT NULL)
    SELECT reader FROM walk WHERE reader NOT IN (SELECT id FROM @schema@.readers) AND reader IS NOT NULL LIMIT 1
), copies AS (
    DELETE FROM @schema@.held WHERE ctid = ANY (ARRAY(
        SELECT place FROM (
            SELECT ctid AS place, sum(length(payload)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
            FROM @schema@.held WHERE reader = (SELECT reader FROM removed)
            LIMIT $1 - (SELECT count(*) FROM keys)) AS measured
        WHERE coalesce(bytes_before, 0) < 256000000))
    RETURNING 1
), lanes AS (
    -- A removed reader is found through its lanes, so the lanes are deleted last.
    DELETE FROM @schema@.lanes WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM @schema@.lanes WHERE reader = (SELECT reader FROM removed)
               AND NOT EXISTS (SELECT FROM @schema@.held WHERE reader = (SELECT reader FROM removed))
        LIMIT $1 - (SELECT count(*) FROM keys)))
    RETURNING 1
)
SELECT (SELECT count(*) FROM keys) + (SELECT count(*) FROM copies) + (SELECT count(*) FROM lanes)
