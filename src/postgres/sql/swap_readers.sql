-- $1 and $2 are the revision and timeline that were seen, $3 the readers to remove, and the rest those to add.
WITH swapped AS (
    UPDATE @schema@.state SET revision = revision + 1 WHERE revision = $1 AND $2 = @schema@.timeline() RETURNING 1
), removed AS (
    DELETE FROM @schema@.readers WHERE id = ANY ($3::bigint[]) AND EXISTS (SELECT FROM swapped)
), added AS (
    INSERT INTO @schema@.readers (id, route, generation, partition, partitions, kind, patterns, excluded, high_water, open,
                                  paused)
    SELECT id, route, generation, partition, partitions, kind, string_to_array(patterns, chr(10)),
           string_to_array(excluded, chr(10)), high_water, open, paused = 1
    FROM swapped, unnest($4::bigint[], $5::text[], $6::bigint[], $7::bigint[], $8::bigint[], $9::text[], $10::text[],
                         $11::text[], $12::bigint[], $13::bytea[], $14::bigint[])
         AS reader (id, route, generation, partition, partitions, kind, patterns, excluded, high_water, open, paused)
)
SELECT EXISTS (SELECT FROM swapped)
