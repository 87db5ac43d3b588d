-- Follows a read in its transaction. $1 are transaction ids that the read took to be still open.
SELECT @schema@.timeline(), now(),
       (SELECT last_value FROM @schema@.passed),
       (SELECT CASE WHEN is_called THEN last_value ELSE -1 END FROM @schema@.positions),
       (SELECT last_value - (date_part('epoch', clock_timestamp()) * 1000)::bigint FROM @schema@.wake),
       cardinality($1::bigint[]) = 0
           OR $1 <@ ARRAY(SELECT open::xid::text::bigint FROM pg_snapshot_xip(pg_current_snapshot()) AS open)
