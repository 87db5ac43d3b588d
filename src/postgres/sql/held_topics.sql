-- Steps from topic to topic along the index, so that the number of lanes does not matter.
WITH RECURSIVE first (topic, due_at) AS (
    (SELECT topic, due_at FROM @schema@.lanes WHERE reader = $1 AND length(topic) >= 0 ORDER BY topic, due_at LIMIT 1)
    UNION ALL
    SELECT next.* FROM first,
    LATERAL (SELECT topic, due_at FROM @schema@.lanes WHERE reader = $1 AND length(topic) >= 0 AND topic > first.topic
             ORDER BY topic, due_at LIMIT 1) AS next
)
SELECT topic, nullif(due_at, 'infinity'), now() FROM first
