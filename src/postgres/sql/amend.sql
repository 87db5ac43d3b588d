-- $1 and $2 are the revision and timeline that were seen. A high-water mark of -1 leaves the cursor as it is.
WITH swapped AS (
    UPDATE @schema@.state SET revision = revision + 1 WHERE revision = $1 AND $2 = @schema@.timeline()
    RETURNING @schema@.notify('leases')
), amended AS (
    UPDATE @schema@.readers
    SET paused = new.paused = 1,
        owner = CASE WHEN expires_at > now() THEN owner END,
        epoch = epoch + CASE WHEN expires_at > now() THEN new.restart ELSE 1 END,
        high_water = CASE WHEN new.high_water < 0 THEN readers.high_water ELSE new.high_water END,
        open = CASE WHEN new.high_water < 0 THEN readers.open ELSE new.open END,
        intent = CASE WHEN new.high_water < 0 THEN intent ELSE '' END
    FROM swapped, unnest($3::bigint[], $4::bigint[], $5::bigint[], $6::bytea[], $7::bigint[])
         AS new (id, paused, high_water, open, restart)
    WHERE readers.id = new.id
)
SELECT EXISTS (SELECT FROM swapped)
