-- The lock on `state` keeps the readers as they were seen ($1, $2) until the rows are gone.
-- It stops after 32 MB of payloads, or a batch of large ones could outlast the statement timeout every time.
-- A running sum is slow, so it is taken only when the whole batch is over that.
WITH entries AS NOT MATERIALIZED (
    SELECT entry.* FROM unnest($3::bigint[], $4::bigint[]) AS finished (first, last),
    LATERAL (SELECT ctid AS place, coalesce(length(payload), 0) AS size FROM @schema@.log
             WHERE position BETWEEN first AND last OFFSET 0) AS entry)
DELETE FROM @schema@.log
WHERE EXISTS (SELECT FROM @schema@.state WHERE revision = $1 AND $2 = @schema@.timeline() FOR SHARE)
      AND ctid = ANY (coalesce(
          (SELECT array_agg(place) FROM entries HAVING sum(size) < 32000000),
          ARRAY(SELECT place FROM (SELECT place, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before
                                   FROM entries) AS measured
                WHERE bytes_before < 32000000)))
