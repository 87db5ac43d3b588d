INSERT INTO @schema@.history (expired, id, route, record)
SELECT unnest($1::bigint[]) = 1, unnest($2::uuid[]), unnest($3::bytea[]), unnest($4::bytea[]) ON CONFLICT DO NOTHING
