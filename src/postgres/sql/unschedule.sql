-- The parameters are those of record.sql.
WITH gone AS (
    DELETE FROM @schema@.scheduled WHERE id = ANY ($2::uuid[]) RETURNING id
), recorded AS (
    INSERT INTO @schema@.history (expired, id, route, record)
    SELECT expiry = 1, id, route, record
    FROM unnest($1::bigint[], $2::uuid[], $3::bytea[], $4::bytea[]) AS given (expiry, id, route, record)
    WHERE (id IN (SELECT id FROM gone)) IS TRUE ON CONFLICT DO NOTHING
)
SELECT count(*) FROM gone
