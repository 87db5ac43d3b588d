-- Joins up to $1 rows of another statement into one, column by column. PostgreSQL sends rows 8 kB at a time, and
-- waking the client for each of those costs more than the read itself.
-- A size is one more than the length, or 0 for NULL. A value whose size is over $6 is left out, and never fetched.
SELECT string_agg(int8send(position), NULL), string_agg(uuid_send(id), NULL), string_agg(timestamptz_send(at), NULL),
       string_agg(textsend(topic), decode('00', 'hex')),
       string_agg(int8send(k::bigint << 32 | p), NULL), string_agg(int4send(h), NULL),
       string_agg(key, NULL) FILTER (WHERE k <= $6), string_agg(payload, NULL) FILTER (WHERE p <= $6),
       string_agg(headers, NULL) FILTER (WHERE h > 1 AND h <= $6), @schema@.make_durable()
FROM (SELECT *, coalesce(length(key) + 1, 0) AS k, coalesce(length(payload) + 1, 0) AS p,
             coalesce(length(headers) + 1, 0) AS h
      FROM (@rows@) AS page (position, id, at, topic, key, payload, headers) LIMIT $1) AS sized
HAVING count(*) > 0
