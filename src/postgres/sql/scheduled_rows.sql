SELECT turn AS position, id, due_at AS enqueued_at, topic, key, payload, headers FROM @schema@.scheduled
WHERE (due_at, turn) > ('epoch'::timestamptz + $4 * interval '1 microsecond', $5) ORDER BY due_at, turn
