-- Changes on a promotion, a restart (which may be from a backup) and a restore. Fails on a standby.
CREATE FUNCTION @schema@.timeline() RETURNS bigint LANGUAGE sql AS $$
    SELECT pg_catalog.hashtextextended(
        left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8)
        || date_part('epoch', pg_catalog.pg_postmaster_start_time())::text || '@schema@.log'::regclass::oid::text, 0)
$$;

-- Returns 0. Once this transaction has committed, all that it could see is durable, even what writers
-- committed asynchronously. That takes a real WAL write: a transaction id alone waits for no flush.
CREATE FUNCTION @schema@.make_durable() RETURNS bigint LANGUAGE sql AS $$
    SELECT CASE WHEN pg_catalog.pg_current_wal_insert_lsn() > pg_catalog.pg_current_wal_flush_lsn()
                     OR pg_catalog.current_setting('synchronous_standby_names') <> ''
                THEN pg_catalog.setval('@schema@.barrier', 1) - 1 ELSE 0 END
$$;

CREATE FUNCTION @schema@.heartbeat(claimant text, ttl interval, candidate_for bigint[], hold bigint[],
                                   troubled bigint[], troubles text[])
RETURNS TABLE (reader bigint, lease_epoch bigint, timeline bigint) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO @schema@.candidates VALUES (claimant, candidate_for, now() + ttl)
    ON CONFLICT (owner) DO UPDATE SET readers = excluded.readers, expires_at = excluded.expires_at;
    -- Whoever locks several readers does so in this order.
    PERFORM FROM @schema@.readers WHERE owner = claimant ORDER BY id FOR UPDATE;
    UPDATE @schema@.readers SET owner = NULL, expires_at = '-infinity', epoch = epoch + 1
    WHERE owner = claimant AND id <> ALL (hold);
    IF FOUND THEN
        PERFORM pg_catalog.pg_notify('@channel@', 'leases');
    END IF;
    UPDATE @schema@.readers SET expires_at = now() + ttl, trouble = troubles[array_position(troubled, id)]
    WHERE owner = claimant;
    UPDATE @schema@.readers SET owner = claimant, expires_at = now() + ttl, epoch = epoch + 1, trouble = NULL
    WHERE id = ANY (ARRAY(SELECT id FROM @schema@.readers WHERE id = ANY (hold) AND expires_at <= now() AND NOT paused
                          FOR UPDATE SKIP LOCKED));
    RETURN QUERY SELECT id, epoch, @schema@.timeline() FROM @schema@.readers WHERE owner = claimant;
END $$;

-- Derives the rows of `lanes` from `held`, and counts those that changed. The caller has locked the reader.
CREATE FUNCTION @schema@.index_lanes(of_reader bigint, touched bigint[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    changed bigint;
BEGIN
    WITH heads AS (
        SELECT wanted.lane, head.topic, coalesce(head.due_at, 'infinity') AS due_at
        FROM (SELECT DISTINCT unnest(touched) AS lane) AS wanted
        LEFT JOIN LATERAL (SELECT topic, due_at FROM @schema@.held WHERE reader = of_reader AND lane = wanted.lane
                           ORDER BY position LIMIT 1) AS head ON true
    ), emptied AS (
        DELETE FROM @schema@.lanes
        WHERE reader = of_reader AND lane = ANY (ARRAY(SELECT lane FROM heads WHERE topic IS NULL)) RETURNING 1
    ), moved AS (
        INSERT INTO @schema@.lanes SELECT of_reader, lane, due_at, topic FROM heads WHERE topic IS NOT NULL
        ON CONFLICT (reader, lane) DO UPDATE SET due_at = excluded.due_at, topic = excluded.topic
            WHERE lanes.due_at <> excluded.due_at
        RETURNING 1
    )
    SELECT (SELECT count(*) FROM emptied) + (SELECT count(*) FROM moved) INTO changed;
    RETURN changed;
END $$;

-- A relay's fenced write. The first UPDATE both checks the fence and takes the lock that a takeover needs.
-- A delay is in microseconds, and negative for a dead message.
CREATE FUNCTION @schema@.commit_change(
    of_reader bigint, at_epoch bigint, on_timeline bigint, at_serial bigint,
    new_high_water bigint, new_open bytea, new_parked bytea, new_intent bytea,
    hold_positions bigint[], hold_lanes bigint[], hold_next_lanes bigint[], hold_attempts bigint[],
    hold_delays bigint[], hold_reasons text[], release_positions bigint[], release_lanes bigint[])
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    written bigint;
BEGIN
    UPDATE @schema@.readers
    SET serial = serial + 1, high_water = new_high_water, open = new_open, parked = new_parked, intent = new_intent
    WHERE id = of_reader AND epoch = at_epoch AND serial = at_serial AND on_timeline = @schema@.timeline();
    IF NOT FOUND OR cardinality(hold_positions) + cardinality(release_positions) = 0 THEN
        RETURN FOUND;
    END IF;

    -- OFFSET 0 makes each lane one probe of the primary key, whatever the statistics say.
    DELETE FROM @schema@.held WHERE ctid = ANY (ARRAY(
        SELECT copy.ctid
        FROM (SELECT lane, min(at) AS first, max(at) AS last, array_agg(at) AS each
              FROM unnest(release_positions, release_lanes) AS one (at, lane) GROUP BY lane) AS release,
        LATERAL (SELECT ctid, position FROM @schema@.held
                 WHERE reader = of_reader AND lane = release.lane AND position BETWEEN first AND last OFFSET 0) AS copy
        WHERE copy.position = ANY (each)));

    INSERT INTO @schema@.held AS copy
    SELECT of_reader, hold.lane, hold.at, source.id, source.enqueued_at,
           CASE WHEN delay >= 0 THEN now() + delay * interval '1 microsecond' END,
           CASE WHEN hold.reason <> '' THEN now() END, CASE WHEN hold.reason <> '' THEN now() END,
           hold.attempts, hold.reason, source.topic, source.key, source.payload, source.headers
    FROM unnest(hold_positions, hold_lanes, hold_attempts, hold_delays, hold_reasons)
         AS hold (at, lane, attempts, delay, reason),
    LATERAL (SELECT id, enqueued_at, topic, key, payload, headers FROM @schema@.log WHERE position = hold.at
             UNION ALL
             SELECT id, enqueued_at, topic, key, payload, headers FROM @schema@.held
             WHERE reader = of_reader AND lane = hold.lane AND position = hold.at
             LIMIT 1) AS source
    ON CONFLICT (reader, lane, position) DO UPDATE
    SET due_at = excluded.due_at, attempts = excluded.attempts,
        reason = coalesce(nullif(excluded.reason, ''), copy.reason),
        first_failed_at = coalesce(copy.first_failed_at, excluded.first_failed_at),
        last_failed_at = coalesce(excluded.last_failed_at, copy.last_failed_at);
    GET DIAGNOSTICS written = ROW_COUNT;
    IF written <> cardinality(hold_positions) THEN
        RAISE no_data_found USING MESSAGE = 'outbox: a message that was to be held is no longer in the log';
    END IF;

    FOR i IN 1 .. CASE WHEN hold_lanes = hold_next_lanes THEN 0 ELSE cardinality(hold_lanes) END LOOP
        UPDATE @schema@.held SET lane = hold_next_lanes[i]
        WHERE reader = of_reader AND lane = hold_lanes[i] AND position = hold_positions[i]
              AND hold_lanes[i] <> hold_next_lanes[i];
    END LOOP;

    PERFORM @schema@.index_lanes(of_reader, hold_lanes || hold_next_lanes || release_lanes);
    RETURN true;
END $$;
