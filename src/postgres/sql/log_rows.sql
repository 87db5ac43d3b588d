-- The open gaps and the rest of the log in one snapshot: apart, a late commit could be overtaken.
SELECT entry.* FROM unnest($4::bigint[], $5::bigint[]) AS wanted (first, last),
LATERAL (SELECT * FROM @schema@.log WHERE position BETWEEN first AND last ORDER BY position LIMIT $1) AS entry
