-- Counts up to $1 scheduled messages. More are estimated from $2 bytes of the table, and then the second column is true.
SELECT CASE WHEN counted < $1 THEN counted
            ELSE greatest(counted, (SELECT count(*) FROM @schema@.scheduled TABLESAMPLE SYSTEM (100 * part) REPEATABLE (0))
                                   / part)::bigint END,
       counted = $1 AND part < 1
FROM (SELECT count(*) AS counted, least($2::float8 / greatest(pg_relation_size('@schema@.scheduled'), 1), 1) AS part
      FROM (SELECT FROM @schema@.scheduled ORDER BY due_at LIMIT $1) AS some_scheduled OFFSET 0) AS first
