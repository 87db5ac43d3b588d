-- The lock on `state` keeps the readers as they were seen ($1, $2) until the rows are gone.
-- It stops after 32 MB of payloads, or a batch of large ones could outlast the statement timeout every time.
DELETE FROM @schema@.log WHERE ctid = ANY (ARRAY(
    SELECT place FROM (
        SELECT place, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before
        FROM (SELECT FROM @schema@.state WHERE revision = $1 AND $2 = @schema@.timeline() FOR SHARE) AS unchanged,
             unnest($3::bigint[], $4::bigint[]) AS finished (first, last),
        LATERAL (SELECT ctid AS place, coalesce(length(payload), 0) AS size FROM @schema@.log
                 WHERE position BETWEEN first AND last OFFSET 0) AS entry) AS measured
    WHERE bytes_before < 32000000))
