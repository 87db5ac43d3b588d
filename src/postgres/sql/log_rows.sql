-- Reads the open gaps and the rest of the log in one snapshot. In two, a later message could overtake a late commit.
SELECT entry.* FROM unnest($4::bigint[], $5::bigint[]) AS wanted (first, last),
LATERAL (SELECT * FROM @schema@.log WHERE position BETWEEN first AND last ORDER BY position LIMIT $1) AS entry
