-- The columns of count_held.sql, from about $1 bytes of each table. A table that is no larger is read whole.
WITH part AS (
    SELECT least($1::float8 / greatest(pg_relation_size('@schema@.held'), 1), 1) AS of_held,
           least($1::float8 / greatest(pg_relation_size('@schema@.lanes'), 1), 1) AS of_lanes
)
SELECT reader, topic, max(messages)::bigint, max(lanes)::bigint, max(dead)::bigint, min(oldest),
       (SELECT least(of_held, of_lanes) < 1 FROM part)
FROM (SELECT reader, topic, count(*) / (SELECT of_held FROM part) AS messages, 0 AS lanes,
             -- If a sample finds one of a few dead messages, it makes too much of it. Their lanes say more.
             CASE WHEN (SELECT of_held FROM part) = 1 THEN count(*) FILTER (WHERE due_at IS NULL) END AS dead,
             min(enqueued_at) AS oldest
      FROM @schema@.held TABLESAMPLE SYSTEM ((SELECT 100 * of_held FROM part)) REPEATABLE (0) GROUP BY reader, topic
      UNION ALL
      SELECT reader, topic, 0, count(*) / (SELECT of_lanes FROM part),
             count(*) FILTER (WHERE due_at = 'infinity') / (SELECT of_lanes FROM part), NULL
      FROM @schema@.lanes TABLESAMPLE SYSTEM ((SELECT 100 * of_lanes FROM part)) REPEATABLE (0) GROUP BY reader, topic
     ) AS counts
GROUP BY reader, topic
