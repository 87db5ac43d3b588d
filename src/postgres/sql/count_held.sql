-- Counts each reader's held messages by topic, along the indexes. The topics share $1 rows, and the last column says
-- whether a topic had more than its share. Dead lanes come first.
WITH RECURSIVE topics (reader, topic) AS (
    SELECT id, (SELECT min(topic) FROM @schema@.lanes WHERE reader = readers.id AND length(topic) >= 0)
    FROM @schema@.readers
    UNION ALL
    SELECT reader, (SELECT min(topic) FROM @schema@.lanes
                    WHERE reader = topics.reader AND length(topic) >= 0 AND topic > topics.topic)
    FROM topics WHERE topic IS NOT NULL
), share (most) AS (
    SELECT greatest($1 / greatest(count(topic), 1), 20) FROM topics
)
SELECT topics.reader, topic, messages, lanes, dead, oldest, messages = most
FROM topics, share, LATERAL (
    SELECT count(*) AS messages, count(DISTINCT lane) AS lanes, count(*) FILTER (WHERE due_at IS NULL) AS dead,
           min(enqueued_at) AS oldest
    FROM (SELECT entry.*
          FROM (SELECT lane FROM @schema@.lanes WHERE reader = topics.reader AND topic = topics.topic AND length(topic) >= 0
                ORDER BY due_at DESC LIMIT most) AS queue,
          LATERAL (SELECT lane, due_at, enqueued_at FROM @schema@.held WHERE reader = topics.reader AND lane = queue.lane
                   ORDER BY position LIMIT most) AS entry
          LIMIT most) AS some_held) AS counted
WHERE messages > 0
