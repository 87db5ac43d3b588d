-- The same as a page of log_rows, at half the cost, for when no row is over its even share of the bytes.
-- One that is over comes without its bytes and with NULL headers, and the page must be read the other way.
SELECT position + (SELECT @schema@.make_durable()), id, enqueued_at, topic,
       CASE WHEN small THEN key END, CASE WHEN small THEN payload END, CASE WHEN small THEN headers END
FROM unnest($4::bigint[], $5::bigint[]) AS wanted (first, last),
LATERAL (SELECT *, $3 AND coalesce(length(key), 0) + coalesce(length(payload), 0) + length(headers) < $2 / $1 AS small
         FROM @schema@.log WHERE position BETWEEN first AND last ORDER BY position LIMIT $1) AS entry
LIMIT $1
