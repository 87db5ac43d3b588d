SELECT entry.*
FROM (SELECT lane FROM @schema@.lanes WHERE reader = $4 AND topic = $5 AND length(topic) >= 0 AND due_at <= now()
            AND lane <> ALL ($6::bigint[])
      ORDER BY due_at LIMIT $1) AS due,
LATERAL (SELECT * FROM @schema@.held WHERE reader = $4 AND lane = due.lane ORDER BY position LIMIT $1) AS entry
