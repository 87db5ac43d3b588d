-- One row for each reader, or one with no reader if there is none. $1 limits the counts.
SELECT revision, @schema@.timeline(),
       (SELECT (date_part('epoch', greatest(now() - min(due_at), '0')) * 1000000)::bigint FROM @schema@.scheduled),
       retentions.log, retentions.inbox, retentions.dead_letters, (SELECT @schema@.last_removal()),
       id, route, generation::bigint, partition::bigint, partitions::bigint, kind,
       array_to_string(patterns, chr(10)), array_to_string(excluded, chr(10)), high_water, open,
       CASE WHEN expires_at > now() THEN owner END,
       (SELECT string_agg(candidate.owner, chr(10)) FROM @schema@.candidates AS candidate
        WHERE id = ANY (candidate.readers) AND candidate.expires_at > now()),
       parked,
       (SELECT count(*) FROM (SELECT FROM @schema@.lanes WHERE reader = readers.id LIMIT $1) AS some_lanes),
       (SELECT count(*) FROM (SELECT FROM @schema@.held WHERE reader = readers.id AND due_at IS NULL
                              ORDER BY position LIMIT $1) AS some_dead),
       paused, CASE WHEN expires_at > now() THEN trouble END
FROM @schema@.state LEFT JOIN @schema@.retentions ON true LEFT JOIN @schema@.readers ON true
ORDER BY route, generation, partition
