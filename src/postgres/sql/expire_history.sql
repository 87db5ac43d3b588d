DELETE FROM @schema@.history WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM @schema@.history WHERE expired = $1 AND at < 'epoch'::timestamptz + $2 * interval '1 microsecond'
    ORDER BY at LIMIT $3))
