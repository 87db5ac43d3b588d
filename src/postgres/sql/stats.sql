SELECT now(), greatest((SELECT last_value FROM @schema@.positions), @schema@.highest_position()),
       (SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
        WHERE oid = ANY (ARRAY['@schema@.log', '@schema@.held', '@schema@.lanes', '@schema@.dedup', '@schema@.scheduled',
                               '@schema@.inbox', '@schema@.received', '@schema@.received_batches',
                               '@schema@.history']::regclass[])),
       (SELECT count(*) FROM (SELECT FROM @schema@.scheduled ORDER BY due_at LIMIT $1) AS some_scheduled),
       inbox_horizon
FROM @schema@.state
