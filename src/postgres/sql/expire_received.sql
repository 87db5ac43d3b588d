-- Deletes the fingerprints of whole batches that have expired, until it has $1, and counts them.
WITH due AS (
    SELECT id, size FROM @schema@.received_batches WHERE expires_at <= now() ORDER BY expires_at LIMIT $1
    FOR UPDATE SKIP LOCKED
), batches AS (
    DELETE FROM @schema@.received_batches WHERE id = ANY (ARRAY(
        SELECT id FROM (SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM due) AS counted
        WHERE before < $1))
    RETURNING fingerprints
), gone AS (
    DELETE FROM @schema@.received WHERE fingerprint = ANY (ARRAY(SELECT unnest(fingerprints) FROM batches))
)
SELECT coalesce(sum(cardinality(fingerprints)), 0) FROM batches
