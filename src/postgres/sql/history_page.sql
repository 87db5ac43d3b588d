-- Up to $5 records of the part $1, from before the time $2, the id $3 and the route $4.
SELECT at, id, record FROM @schema@.history
WHERE expired = $1 AND (at, id, route) < ('epoch'::timestamptz + $2 * interval '1 microsecond', $3::uuid, $4)
ORDER BY at DESC, id DESC, route DESC LIMIT $5
