-- The lock on `state` keeps the readers as they were seen ($1, $2) until the rows are gone.
DELETE FROM @schema@.log WHERE ctid = ANY (ARRAY(
    SELECT entry.ctid
    FROM (SELECT FROM @schema@.state WHERE revision = $1 AND $2 = @schema@.timeline() FOR SHARE) AS unchanged,
         unnest($3::bigint[], $4::bigint[]) AS finished (first, last),
    LATERAL (SELECT ctid FROM @schema@.log WHERE position BETWEEN first AND last OFFSET 0) AS entry))
