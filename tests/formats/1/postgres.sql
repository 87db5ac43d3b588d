--
-- PostgreSQL database dump
--

\restrict mN4gVQIBjsrfuYp7rwm4gEF6EKxP7m9uptad5gnrWlQccVEWnNnixyx0k8dyxVQ

-- Dumped from database version 14.23
-- Dumped by pg_dump version 14.23

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: outbox; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA outbox;


--
-- Name: admit(uuid[], text[], bytea[], bytea[], interval, boolean); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.admit(ids uuid[], topics text[], keys bytea[], dedup_keys bytea[], dedup_window interval, lock_key boolean) RETURNS uuid[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    IF lock_key THEN
        PERFORM pg_catalog.pg_advisory_xact_lock(lane)
        FROM (SELECT DISTINCT pg_catalog.hashtextextended('outbox ' || topic || ' ' || encode(key, 'hex'), 0) AS lane
              FROM unnest(topics, keys) AS message (topic, key) WHERE key IS NOT NULL ORDER BY 1) AS lanes;
    END IF;
    INSERT INTO "outbox".dedup AS first (topic, key, id, expires_at)
    SELECT DISTINCT ON (1, 2) topic COLLATE "C", key, id, pg_catalog.clock_timestamp() + dedup_window
    FROM unnest(ids, topics, dedup_keys) WITH ORDINALITY AS message (id, topic, key, n)
    WHERE key IS NOT NULL ORDER BY 1, 2, n
    ON CONFLICT (topic, key) DO UPDATE SET id = excluded.id, expires_at = excluded.expires_at
        WHERE first.expires_at <= pg_catalog.clock_timestamp();
    -- A second statement, because the winner may have committed after the first one's snapshot.
    RETURN ARRAY(
        SELECT coalesce((SELECT first.id FROM "outbox".dedup AS first
                         WHERE first.topic = message.topic AND first.key = message.key), message.id)
        FROM unnest(ids, topics, dedup_keys) WITH ORDINALITY AS message (id, topic, key, n) ORDER BY n);
END $$;


--
-- Name: append(text, text, bytea, bytea, bytea, boolean); Type: PROCEDURE; Schema: outbox; Owner: -
--

CREATE PROCEDURE outbox.append(IN id text, IN topic text, IN key bytea, IN payload bytea, IN headers bytea, IN notify boolean)
    LANGUAGE plpgsql
    AS $$BEGIN
    INSERT INTO "outbox".log (id, topic, key, payload, headers)
    SELECT id::uuid, topic, key, payload, headers
    WHERE pg_catalog.pg_sequence_last_value('"outbox".positions')
              >= pg_catalog.pg_sequence_last_value('"outbox".checked_position')
          AND pg_catalog.to_timestamp(pg_catalog.pg_sequence_last_value('"outbox".checked_until') / 1e6::float8)
              > pg_catalog.clock_timestamp()
          OR "outbox".check_append(notify);
    END$$;


--
-- Name: append_admitted(uuid, text, bytea, bytea, bytea, boolean, boolean, bytea, interval, timestamp with time zone); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.append_admitted(id uuid, topic text, key bytea, payload bytea, headers bytea, notify boolean, lock_key boolean, dedup_key bytea, dedup_window interval, due_at timestamp with time zone DEFAULT NULL::timestamp with time zone) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
DECLARE
    first uuid := id;
BEGIN
    IF lock_key OR dedup_key IS NOT NULL THEN
        first := ("outbox".admit(ARRAY[id], ARRAY[topic], ARRAY[key], ARRAY[dedup_key], dedup_window, lock_key))[1];
    END IF;
    IF first = id AND due_at IS NULL THEN
        CALL "outbox".append(id::text, topic, key, payload, headers, notify);
    ELSIF first = id THEN
        INSERT INTO "outbox".scheduled (id, due_at, topic, key, payload, headers)
        VALUES (id, due_at, topic, key, payload, headers);
        PERFORM "outbox".wake_movers(due_at, notify);
    END IF;
    RETURN first;
END $$;


--
-- Name: append_many(bytea, text[], integer[], integer[], integer[], integer[], integer[], text[], text[], boolean, boolean, interval); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.append_many(packed bytea, topics text[], starts integer[], key_sizes integer[], payload_sizes integer[], header_sizes integer[], dedup_sizes integer[], dues text[], names text[], notify boolean, lock_key boolean, dedup_window interval) RETURNS text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    firsts uuid[];
BEGIN
    IF lock_key OR dedup_sizes IS NOT NULL THEN
        SELECT "outbox".admit(array_agg(id ORDER BY n), topics, array_agg(key ORDER BY n),
                              array_agg(dedup_key ORDER BY n), dedup_window, lock_key)
        INTO firsts
        FROM "outbox".unpack(packed, topics, starts, key_sizes, payload_sizes, header_sizes, dedup_sizes);
    END IF;
    IF dues IS NULL OR array_position(dues, NULL) IS NOT NULL THEN
        PERFORM "outbox".check_append(notify);
        INSERT INTO "outbox".log (id, topic, key, payload, headers)
        SELECT id, topic, key, payload, headers
        FROM "outbox".unpack(packed, topics, starts, key_sizes, payload_sizes, header_sizes, dedup_sizes, dues)
        WHERE due IS NULL AND (firsts IS NULL OR firsts[n] = id)
        ORDER BY n;
    END IF;
    IF dues IS NOT NULL THEN
        INSERT INTO "outbox".scheduled (id, due_at, topic, name, key, payload, headers)
        SELECT id, "outbox".due_time(due), topic, name, key, payload, headers
        FROM "outbox".unpack(packed, topics, starts, key_sizes, payload_sizes, header_sizes, dedup_sizes, dues, names)
        WHERE due IS NOT NULL AND (firsts IS NULL OR firsts[n] = id)
        ORDER BY n;
        PERFORM "outbox".wake_movers(min("outbox".due_time(due)), notify) FROM unnest(dues) AS due;
    END IF;
    RETURN CASE WHEN dedup_sizes IS NOT NULL THEN array_to_string(firsts, ',') END;
END $$;


--
-- Name: cancel(uuid); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.cancel(id uuid) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    DELETE FROM "outbox".scheduled WHERE scheduled.id = cancel.id;
    RETURN FOUND;
END $$;


--
-- Name: cancel_all(text, text, bytea); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.cancel_all(name text, scope_type text DEFAULT NULL::text, scope_id bytea DEFAULT NULL::bytea) RETURNS bigint
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
    cancelled bigint;
BEGIN
    IF pg_catalog.num_nulls(scope_type, scope_id) = 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'outbox: give both scope_type and scope_id, or neither';
    ELSIF scope_type IS NULL THEN
        DELETE FROM "outbox".scheduled WHERE scheduled.name = cancel_all.name;
    ELSE
        DELETE FROM "outbox".scheduled
        WHERE scheduled.name = cancel_all.name AND topic = 'outbox.deadline.' || scope_type AND key = scope_id;
    END IF;
    GET DIAGNOSTICS cancelled = ROW_COUNT;
    RETURN cancelled;
END $$;


--
-- Name: check_append(boolean); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.check_append(notify boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    now_us bigint := pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) * 1000000;
    issued bigint;
    passed bigint;
BEGIN
    -- The sequence is read after the snapshot is taken, so only a reset can put it behind a cursor.
    SELECT pg_catalog.pg_sequence_last_value('"outbox".positions'), max(high_water) INTO issued, passed
    FROM "outbox".readers;
    IF issued IS NULL OR issued < passed THEN
        RAISE object_not_in_prerequisite_state
            USING MESSAGE = 'outbox: the sequence outbox.positions was reset, so a message could be missed',
                  HINT = 'A running relay repairs this. To do it now: SELECT "outbox".repair_sequence()';
    ELSIF pg_catalog.pg_sequence_last_value('"outbox".wake') > now_us / 1000 THEN
        PERFORM pg_catalog.pg_notify('outbox_16369996095795615452', '') WHERE notify;
    -- A transaction with an old snapshot sees old cursors, and must not vouch for a sequence that went back.
    ELSIF issued >= coalesce(pg_catalog.pg_sequence_last_value('"outbox".checked_position'), 0) THEN
        PERFORM pg_catalog.setval('"outbox".checked_position', issued);
        PERFORM pg_catalog.setval('"outbox".checked_until', now_us + 50000);
    END IF;
    RETURN true;
END $$;


--
-- Name: commit_change(bigint, bigint, bigint, bigint, bigint, bytea, bytea, bytea, bigint[], bigint[], bigint[], bigint[], bigint[], text[], bigint[], bigint[]); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.commit_change(of_reader bigint, at_epoch bigint, on_timeline bigint, at_serial bigint, new_high_water bigint, new_open bytea, new_parked bytea, new_intent bytea, hold_positions bigint[], hold_lanes bigint[], hold_next_lanes bigint[], hold_attempts bigint[], hold_delays bigint[], hold_reasons text[], release_positions bigint[], release_lanes bigint[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    written bigint;
BEGIN
    UPDATE "outbox".readers
    SET serial = serial + 1, high_water = new_high_water, open = new_open, parked = new_parked, intent = new_intent
    WHERE id = of_reader AND epoch = at_epoch AND serial = at_serial AND on_timeline = "outbox".timeline();
    IF NOT FOUND OR cardinality(hold_positions) + cardinality(release_positions) = 0 THEN
        RETURN FOUND;
    END IF;

    -- OFFSET 0 makes each lane one probe of the primary key, whatever the statistics say.
    DELETE FROM "outbox".held WHERE ctid = ANY (ARRAY(
        SELECT copy.ctid
        FROM (SELECT lane, min(at) AS first, max(at) AS last, array_agg(at) AS each
              FROM unnest(release_positions, release_lanes) AS one (at, lane) GROUP BY lane) AS release,
        LATERAL (SELECT ctid, position FROM "outbox".held
                 WHERE reader = of_reader AND lane = release.lane AND position BETWEEN first AND last OFFSET 0) AS copy
        WHERE copy.position = ANY (each)));

    INSERT INTO "outbox".held AS copy
    SELECT of_reader, hold.lane, hold.at, source.id, source.enqueued_at,
           CASE WHEN delay >= 0 THEN now() + delay * interval '1 microsecond' END,
           CASE WHEN hold.reason <> '' THEN now() END, CASE WHEN hold.reason <> '' THEN now() END,
           hold.attempts, hold.reason, source.topic, source.key, source.payload, source.headers
    FROM unnest(hold_positions, hold_lanes, hold_attempts, hold_delays, hold_reasons)
         AS hold (at, lane, attempts, delay, reason),
    LATERAL (SELECT id, enqueued_at, topic, key, payload, headers FROM "outbox".log WHERE position = hold.at
             UNION ALL
             SELECT id, enqueued_at, topic, key, payload, headers FROM "outbox".held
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
        UPDATE "outbox".held SET lane = hold_next_lanes[i]
        WHERE reader = of_reader AND lane = hold_lanes[i] AND position = hold_positions[i]
              AND hold_lanes[i] <> hold_next_lanes[i];
    END LOOP;

    PERFORM "outbox".index_lanes(of_reader, hold_lanes || hold_next_lanes || release_lanes);
    RETURN true;
END $$;


--
-- Name: due_time(text); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.due_time(due text) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN left(due, 1) = '+' THEN pg_catalog.statement_timestamp() ELSE 'epoch' END
           + substr(due, 2)::bigint * interval '1 microsecond'
$$;


--
-- Name: due_time(timestamp with time zone, interval); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.due_time(due_at timestamp with time zone, delay interval) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF due_at IS NOT NULL AND delay IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'outbox: give due_at or delay, not both';
    ELSIF due_at >= '2200-01-01Z' OR delay > interval '100 years' THEN
        RAISE invalid_parameter_value
            USING MESSAGE = 'outbox: due_at must be before the year 2200, and delay at most 100 years';
    END IF;
    RETURN CASE WHEN due_at IS NOT NULL THEN greatest(due_at, 'epoch')
                WHEN delay IS NOT NULL THEN pg_catalog.clock_timestamp() + greatest(delay, '0') END;
END $$;


--
-- Name: end_check(); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.end_check() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_catalog.setval('"outbox".checked_until', 0);
    RETURN NULL;
END $$;


--
-- Name: enqueue(text, bytea, bytea, bytea[], bytea, interval, boolean, boolean, integer, timestamp with time zone, interval); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.enqueue(topic text, key bytea, payload bytea, headers bytea[] DEFAULT NULL::bytea[], dedup_key bytea DEFAULT NULL::bytea, dedup_window interval DEFAULT '24:00:00'::interval, lock_key boolean DEFAULT false, notify boolean DEFAULT true, max_message_bytes integer DEFAULT 1048000, due_at timestamp with time zone DEFAULT NULL::timestamp with time zone, delay interval DEFAULT NULL::interval) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
DECLARE
    encoded bytea := '';
    size bigint;
    problem text;
    id bytea := pg_catalog.uuid_send(pg_catalog.gen_random_uuid());
BEGIN
    IF cardinality(headers) > 0 THEN
        SELECT string_agg(pg_catalog.int4send(coalesce(length(part), -1)) || coalesce(part, ''), '' ORDER BY n),
               min(CASE WHEN n % 2 = 0 THEN NULL
                        WHEN n = cardinality(headers) THEN 'headers must hold a value after each name'
                        WHEN coalesce(part, '') = '' OR position(decode('00', 'hex') IN part) > 0
                            THEN 'a header name must not be empty or hold NUL'
                        WHEN part = 'id' OR substr(part, 1, 7) = 'outbox.'
                            THEN format('the header name "%s" is reserved; choose another',
                                        encode(substr(part, 1, 260), 'escape')) END)
        INTO encoded, problem
        FROM unnest(headers) WITH ORDINALITY AS parts (part, n);
    END IF;
    size := coalesce(length(key), 0)::bigint + coalesce(length(payload), 0) + length(encoded);
    problem := CASE
        WHEN topic IS NULL OR length(topic) NOT BETWEEN 1 AND 249 OR topic IN ('.', '..')
             OR topic COLLATE "C" ~ '[^a-zA-Z0-9._-]'
            THEN 'a topic must be 1 to 249 letters, digits, ''.'', ''_'' or ''-'''
        WHEN starts_with(topic COLLATE "C", 'outbox.') THEN 'topics that start with "outbox." are reserved'
        WHEN pg_catalog.num_nulls(dedup_window, lock_key, notify, max_message_bytes) > 0
            THEN 'dedup_window, lock_key, notify and max_message_bytes must not be NULL'
        WHEN size > max_message_bytes
            THEN format('its %s bytes are over max_message_bytes (%s)', size, max_message_bytes)
        WHEN length(dedup_key) NOT BETWEEN 1 AND 1024 THEN 'a dedup_key must be 1 to 1024 bytes'
        WHEN dedup_window <= interval '0' THEN 'dedup_window must be positive'
        ELSE problem END;
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'outbox: message for topic %s refused: %s', coalesce(to_json(left(topic, 260))::text, 'NULL'), problem);
    END IF;
    -- Version 4 becomes version 7: the time in front, and the version in the seventh byte.
    id := substr(pg_catalog.int8send((date_part('epoch', clock_timestamp()) * 1000)::bigint), 3)
          || set_byte(substr(id, 7), 0, get_byte(id, 6) | 112);
    RETURN "outbox".append_admitted(encode(id, 'hex')::uuid, topic, key, payload, encoded, notify, lock_key, dedup_key,
                                    dedup_window, "outbox".due_time(due_at, delay));
END $$;


--
-- Name: enqueue_text(text, text, text, text[], text, interval, boolean, boolean, integer, timestamp with time zone, interval); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.enqueue_text(topic text, key text, payload text, headers text[] DEFAULT NULL::text[], dedup_key text DEFAULT NULL::text, dedup_window interval DEFAULT '24:00:00'::interval, lock_key boolean DEFAULT false, notify boolean DEFAULT true, max_message_bytes integer DEFAULT 1048000, due_at timestamp with time zone DEFAULT NULL::timestamp with time zone, delay interval DEFAULT NULL::interval) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
DECLARE
    parts bytea[];
BEGIN
    IF headers IS NOT NULL THEN
        parts := ARRAY(SELECT convert_to(part, 'UTF8') FROM unnest(headers) WITH ORDINALITY AS parts (part, n)
                       ORDER BY n);
    END IF;
    RETURN "outbox".enqueue(topic, convert_to(key, 'UTF8'), convert_to(payload, 'UTF8'), parts,
                            convert_to(dedup_key, 'UTF8'), dedup_window, lock_key, notify, max_message_bytes,
                            due_at, delay);
END $$;


--
-- Name: heartbeat(text, interval, bigint[], bigint[], bigint[], text[]); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.heartbeat(claimant text, ttl interval, candidate_for bigint[], hold bigint[], troubled bigint[], troubles text[]) RETURNS TABLE(reader bigint, lease_epoch bigint, timeline bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO "outbox".candidates VALUES (claimant, candidate_for, now() + ttl)
    ON CONFLICT (owner) DO UPDATE SET readers = excluded.readers, expires_at = excluded.expires_at;
    -- Whoever locks several readers does so in this order.
    PERFORM FROM "outbox".readers WHERE owner = claimant ORDER BY id FOR UPDATE;
    UPDATE "outbox".readers SET owner = NULL, expires_at = '-infinity', epoch = epoch + 1
    WHERE owner = claimant AND id <> ALL (hold);
    IF FOUND THEN
        PERFORM pg_catalog.pg_notify('outbox_16369996095795615452', 'leases');
    END IF;
    UPDATE "outbox".readers SET expires_at = now() + ttl, trouble = troubles[array_position(troubled, id)]
    WHERE owner = claimant;
    UPDATE "outbox".readers SET owner = claimant, expires_at = now() + ttl, epoch = epoch + 1, trouble = NULL
    WHERE id = ANY (ARRAY(SELECT id FROM "outbox".readers WHERE id = ANY (hold) AND expires_at <= now() AND NOT paused
                          FOR UPDATE SKIP LOCKED));
    RETURN QUERY SELECT id, epoch, "outbox".timeline() FROM "outbox".readers WHERE owner = claimant;
END $$;


--
-- Name: highest_position(); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.highest_position() RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT greatest((SELECT max(position) FROM "outbox".log), (SELECT max(high_water) FROM "outbox".readers), 0)
$$;


--
-- Name: index_lanes(bigint, bigint[]); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.index_lanes(of_reader bigint, touched bigint[]) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    changed bigint;
BEGIN
    WITH heads AS (
        SELECT wanted.lane, head.topic, coalesce(head.due_at, 'infinity') AS due_at
        FROM (SELECT DISTINCT unnest(touched) AS lane) AS wanted
        LEFT JOIN LATERAL (SELECT topic, due_at FROM "outbox".held WHERE reader = of_reader AND lane = wanted.lane
                           ORDER BY position LIMIT 1) AS head ON true
    ), emptied AS (
        DELETE FROM "outbox".lanes
        WHERE reader = of_reader AND lane = ANY (ARRAY(SELECT lane FROM heads WHERE topic IS NULL)) RETURNING 1
    ), moved AS (
        INSERT INTO "outbox".lanes SELECT of_reader, lane, due_at, topic FROM heads WHERE topic IS NOT NULL
        ON CONFLICT (reader, lane) DO UPDATE SET due_at = excluded.due_at, topic = excluded.topic
            WHERE lanes.due_at <> excluded.due_at
        RETURNING 1
    )
    SELECT (SELECT count(*) FROM emptied) + (SELECT count(*) FROM moved) INTO changed;
    RETURN changed;
END $$;


--
-- Name: lock_due(bigint, bigint); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.lock_due(most bigint, most_bytes bigint) RETURNS tid[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    places tid[];
    bytes bigint;
    fit bigint := most;
    stuck bytea[] := '{}';
    newly_stuck bytea[];
BEGIN
    WHILE pg_catalog.clock_timestamp() < now() + interval '2 seconds' OR cardinality(stuck) = 0 LOOP
        SELECT array_agg(place), sum(size) INTO places, bytes
        FROM (SELECT ctid AS place, coalesce(length(key), 0) + coalesce(length(payload), 0) + length(headers) AS size
              FROM "outbox".scheduled
              WHERE due_at <= now()
                AND (cardinality(stuck) = 0
                     OR topic::bytea || ' ' || coalesce(key, uuid_send(id)) NOT IN (SELECT unnest(stuck)))
              ORDER BY due_at, turn LIMIT fit) AS due;
        IF bytes > most_bytes AND cardinality(places) > 1 THEN
            fit := greatest(least(cardinality(places) / 2, cardinality(places) * most_bytes / bytes), 1);
            CONTINUE;
        END IF;
        IF (SELECT count(*) FROM (SELECT FROM "outbox".scheduled WHERE ctid = ANY (places) FOR UPDATE SKIP LOCKED) AS ours)
           = cardinality(places) THEN
            RETURN places;
        END IF;
        newly_stuck := ARRAY(
            SELECT topic::bytea || ' ' || coalesce(key, uuid_send(id)) FROM "outbox".scheduled
            WHERE ctid = ANY (places) AND ctid NOT IN (
                SELECT ctid FROM "outbox".scheduled WHERE ctid = ANY (places) FOR UPDATE SKIP LOCKED));
        IF cardinality(newly_stuck) = 0 THEN
            RETURN places;
        END IF;
        stuck := stuck || newly_stuck;
        fit := most;
    END LOOP;
    RETURN NULL;
END $$;


--
-- Name: make_durable(); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.make_durable() RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT CASE WHEN pg_catalog.pg_current_wal_insert_lsn() > pg_catalog.pg_current_wal_flush_lsn()
                     OR pg_catalog.current_setting('synchronous_standby_names') <> ''
                THEN pg_catalog.setval('"outbox".barrier', 1) - 1 ELSE 0 END
$$;


--
-- Name: promote(bigint, bigint); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.promote(most bigint, most_bytes bigint, OUT moved bigint, OUT wait bigint, OUT deadline_topics text) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    now_ms bigint := pg_catalog.date_part('epoch', now()) * 1000;
    places tid[];
    first_due timestamptz := (SELECT min(due_at) FROM "outbox".scheduled);
BEGIN
    moved := 0;
    IF first_due <= now()
       AND pg_catalog.pg_try_advisory_xact_lock(pg_catalog.hashtextextended('outbox_16369996095795615452 mover', 0)) THEN
        PERFORM "outbox".repair_sequence();
        places := "outbox".lock_due(most, most_bytes);
        SELECT string_agg(topic, chr(10)) INTO deadline_topics
        FROM (SELECT DISTINCT topic FROM "outbox".scheduled WHERE ctid = ANY (places) OFFSET 0) AS topics
        WHERE starts_with(topic, 'outbox.');
        -- OFFSET 0 keeps the planner from walking the whole index to save the sort.
        INSERT INTO "outbox".log (id, topic, key, payload, headers)
        SELECT id, topic, key, payload, headers
        FROM (SELECT * FROM "outbox".scheduled WHERE ctid = ANY (places) OFFSET 0) AS due ORDER BY due_at, turn;
        DELETE FROM "outbox".scheduled WHERE ctid = ANY (places);
        GET DIAGNOSTICS moved = ROW_COUNT;
    END IF;
    IF moved > 0 THEN
        PERFORM pg_catalog.pg_notify('outbox_16369996095795615452', '');
        -- A crash only undoes the move, and a relay flushes what it reads. So the next batch need not wait.
        SET LOCAL synchronous_commit = off;
    END IF;
    IF moved >= 5 THEN
        PERFORM pg_catalog.setval('"outbox".moving', now_ms + 500);
    END IF;
    wait := CASE WHEN moved > 0 THEN 0
                 WHEN first_due <= now() THEN 20000
                 ELSE least(pg_catalog.date_part('epoch', first_due - pg_catalog.clock_timestamp()), 1) * 1000000 END;
    -- Writers may have kept silent.
    IF now_ms < pg_catalog.pg_sequence_last_value('"outbox".moving') + 1000 THEN
        wait := least(wait, 20000);
    END IF;
END $$;


--
-- Name: receive(text, bytea); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.receive(handler text, id bytea) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF coalesce(octet_length(handler), 0) NOT BETWEEN 1 AND 255 OR coalesce(length(id), 0) NOT BETWEEN 1 AND 1024 THEN
        RAISE invalid_parameter_value
            USING MESSAGE = 'outbox: a handler''s name must be 1 to 255 bytes, and an id 1 to 1024';
    END IF;
    INSERT INTO "outbox".inbox (handler, id) VALUES (handler, id) ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;


--
-- Name: receive(text, text); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.receive(handler text, id text) RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT "outbox".receive(handler, convert_to(id, 'UTF8'))
$$;


--
-- Name: repair_lanes(bigint, bigint, bigint); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.repair_lanes(of_reader bigint, after bigint, most bigint, OUT last bigint, OUT mended bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    next bigint[];
BEGIN
    next := ARRAY(
        WITH RECURSIVE walk (lane) AS (
            SELECT after
            UNION ALL
            SELECT least((SELECT min(lane) FROM "outbox".held WHERE reader = of_reader AND lane > walk.lane),
                         (SELECT min(lane) FROM "outbox".lanes WHERE reader = of_reader AND lane > walk.lane))
            FROM walk WHERE lane IS NOT NULL)
        SELECT lane FROM walk WHERE lane > after LIMIT most);
    last := next[cardinality(next)];
    mended := 0;
    IF last IS NOT NULL THEN
        PERFORM FROM "outbox".readers WHERE id = of_reader FOR UPDATE;
        mended := "outbox".index_lanes(of_reader, next);
    END IF;
END $$;


--
-- Name: repair_sequence(); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.repair_sequence() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '2s'
    AS $$
DECLARE
    highest bigint := "outbox".highest_position();
BEGIN
    IF (SELECT is_called AND last_value >= highest FROM "outbox".positions) THEN
        RETURN false;
    END IF;
    -- Changes nothing, but waits for every writer and keeps them out. Any other clause would replace the sequence's
    -- file under those who read it.
    ALTER SEQUENCE "outbox".positions OWNED BY NONE;
    PERFORM setval('"outbox".positions', greatest("outbox".highest_position(), last_value)) FROM "outbox".positions;
    PERFORM setval('"outbox".checked_until', 0), setval('"outbox".checked_position', 0);
    RETURN true;
END $$;


--
-- Name: reschedule(uuid, timestamp with time zone, interval, boolean); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.reschedule(id uuid, due_at timestamp with time zone DEFAULT NULL::timestamp with time zone, delay interval DEFAULT NULL::interval, notify boolean DEFAULT true) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
    new_time timestamptz := "outbox".due_time(due_at, delay);
BEGIN
    IF new_time IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'outbox: give due_at or delay';
    END IF;
    UPDATE "outbox".scheduled SET due_at = new_time, turn = DEFAULT WHERE scheduled.id = reschedule.id;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM "outbox".wake_movers(new_time, notify);
    RETURN true;
END $$;


--
-- Name: resolve_dead(bigint, bigint[], boolean); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.resolve_dead(of_reader bigint, positions bigint[], replay boolean) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    dead tid[];
    touched bigint[];
BEGIN
    PERFORM FROM "outbox".readers WHERE id = of_reader FOR UPDATE;
    SELECT array_agg(copy.ctid), array_agg(copy.lane) INTO dead, touched
    FROM (SELECT DISTINCT unnest(positions) AS at) AS wanted,
    LATERAL (SELECT ctid, lane FROM "outbox".held WHERE reader = of_reader AND position >= wanted.at
             AND position <= wanted.at AND due_at IS NULL ORDER BY position LIMIT 1) AS copy;
    IF replay THEN
        UPDATE "outbox".held SET due_at = now(), attempts = 0 WHERE ctid = ANY (dead);
    ELSE
        DELETE FROM "outbox".held WHERE ctid = ANY (dead);
    END IF;
    PERFORM "outbox".index_lanes(of_reader, touched);
    PERFORM pg_catalog.pg_notify('outbox_16369996095795615452', 'held');
    RETURN coalesce(cardinality(dead), 0);
END $$;


--
-- Name: timeline(); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.timeline() RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT pg_catalog.hashtextextended(
        left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8)
        || date_part('epoch', pg_catalog.pg_postmaster_start_time())::text || '"outbox".log'::regclass::oid::text, 0)
$$;


--
-- Name: unpack(bytea, text[], integer[], integer[], integer[], integer[], integer[], text[], text[]); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.unpack(packed bytea, topics text[], starts integer[], key_sizes integer[], payload_sizes integer[], header_sizes integer[], dedup_sizes integer[], dues text[] DEFAULT NULL::text[], names text[] DEFAULT NULL::text[]) RETURNS TABLE(n bigint, id uuid, topic text, key bytea, payload bytea, headers bytea, dedup_key bytea, due text, name text)
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT n, encode(substr(packed, start, 16), 'hex')::uuid, topic,
           substr(packed, start + 16, k),
           substr(packed, start + 16 + coalesce(k, 0), p),
           substr(packed, start + 16 + coalesce(k, 0) + coalesce(p, 0), h),
           substr(packed, start + 16 + coalesce(k, 0) + coalesce(p, 0) + h, d), due, name
    FROM unnest(topics, starts, key_sizes, payload_sizes, header_sizes, dedup_sizes, dues, names)
         WITH ORDINALITY AS message (topic, start, k, p, h, d, due, name, n)
$$;


--
-- Name: wake_movers(timestamp with time zone, boolean); Type: FUNCTION; Schema: outbox; Owner: -
--

CREATE FUNCTION outbox.wake_movers(due_at timestamp with time zone, notify boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF notify AND due_at < pg_catalog.clock_timestamp() + interval '2 seconds'
       AND coalesce(pg_catalog.pg_sequence_last_value('"outbox".moving'), 0)
           < pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) * 1000 THEN
        PERFORM pg_catalog.pg_notify('outbox_16369996095795615452', 'scheduled');
    END IF;
END $$;


--
-- Name: barrier; Type: SEQUENCE; Schema: outbox; Owner: -
--

CREATE SEQUENCE outbox.barrier
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: candidates; Type: TABLE; Schema: outbox; Owner: -
--

CREATE TABLE outbox.candidates (
    owner text NOT NULL,
    readers bigint[] NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


--
-- Name: checked_position; Type: SEQUENCE; Schema: outbox; Owner: -
--

CREATE SEQUENCE outbox.checked_position
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    NO MAXVALUE
    CACHE 1;


--
-- Name: checked_until; Type: SEQUENCE; Schema: outbox; Owner: -
--

CREATE SEQUENCE outbox.checked_until
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    NO MAXVALUE
    CACHE 1;


--
-- Name: dedup; Type: TABLE; Schema: outbox; Owner: -
--

CREATE TABLE outbox.dedup (
    topic text NOT NULL COLLATE pg_catalog."C",
    key bytea NOT NULL,
    id uuid NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


--
-- Name: held; Type: TABLE; Schema: outbox; Owner: -
--

CREATE TABLE outbox.held (
    reader bigint NOT NULL,
    lane bigint NOT NULL,
    "position" bigint NOT NULL,
    id uuid NOT NULL,
    enqueued_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone,
    first_failed_at timestamp with time zone,
    last_failed_at timestamp with time zone,
    attempts integer NOT NULL,
    reason text NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    key bytea,
    payload bytea,
    headers bytea NOT NULL
);


--
-- Name: inbox; Type: TABLE; Schema: outbox; Owner: -
--

CREATE TABLE outbox.inbox (
    handled_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    handler text NOT NULL COLLATE pg_catalog."C",
    id bytea NOT NULL
);


--
-- Name: lanes; Type: TABLE; Schema: outbox; Owner: -
--

CREATE TABLE outbox.lanes (
    reader bigint NOT NULL,
    lane bigint NOT NULL,
    due_at timestamp with time zone NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: positions; Type: SEQUENCE; Schema: outbox; Owner: -
--

CREATE SEQUENCE outbox.positions
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    NO MAXVALUE
    CACHE 1;


--
-- Name: log; Type: TABLE; Schema: outbox; Owner: -
--

CREATE TABLE outbox.log (
    "position" bigint DEFAULT nextval('outbox.positions'::regclass) NOT NULL,
    id uuid NOT NULL,
    enqueued_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    topic character varying(249) NOT NULL COLLATE pg_catalog."C",
    key bytea,
    payload bytea,
    headers bytea DEFAULT '\x'::bytea NOT NULL
);


--
-- Name: moving; Type: SEQUENCE; Schema: outbox; Owner: -
--

CREATE SEQUENCE outbox.moving
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    NO MAXVALUE
    CACHE 1;


--
-- Name: readers; Type: TABLE; Schema: outbox; Owner: -
--

CREATE TABLE outbox.readers (
    id bigint NOT NULL,
    route text NOT NULL COLLATE pg_catalog."C",
    generation integer NOT NULL,
    partition integer NOT NULL,
    partitions integer NOT NULL,
    kind text NOT NULL,
    patterns text[] NOT NULL,
    excluded text[] NOT NULL,
    high_water bigint NOT NULL,
    open bytea NOT NULL,
    parked bytea DEFAULT '\x'::bytea NOT NULL,
    intent bytea DEFAULT '\x'::bytea NOT NULL,
    owner text,
    expires_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    serial bigint DEFAULT 0 NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    trouble text
);


--
-- Name: turns; Type: SEQUENCE; Schema: outbox; Owner: -
--

CREATE SEQUENCE outbox.turns
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: scheduled; Type: TABLE; Schema: outbox; Owner: -
--

CREATE TABLE outbox.scheduled (
    id uuid NOT NULL,
    due_at timestamp with time zone NOT NULL,
    turn bigint DEFAULT nextval('outbox.turns'::regclass) NOT NULL,
    topic character varying(249) NOT NULL COLLATE pg_catalog."C",
    name text COLLATE pg_catalog."C",
    key bytea,
    payload bytea,
    headers bytea NOT NULL
);


--
-- Name: state; Type: TABLE; Schema: outbox; Owner: -
--

CREATE TABLE outbox.state (
    only_row boolean DEFAULT true NOT NULL,
    version integer NOT NULL,
    oldest_release integer[] NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    inbox_horizon timestamp with time zone,
    CONSTRAINT state_only_row_check CHECK (only_row)
);


--
-- Name: wake; Type: SEQUENCE; Schema: outbox; Owner: -
--

CREATE SEQUENCE outbox.wake
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    NO MAXVALUE
    CACHE 1;


--
-- Data for Name: candidates; Type: TABLE DATA; Schema: outbox; Owner: -
--

COPY outbox.candidates (owner, readers, expires_at) FROM stdin;
\.


--
-- Data for Name: dedup; Type: TABLE DATA; Schema: outbox; Owner: -
--

COPY outbox.dedup (topic, key, id, expires_at) FROM stdin;
t	\\x64	01a2d5d1-2c5f-748d-90f4-90a9f3873910	2126-01-02 10:03:53.122275+00
\.


--
-- Data for Name: held; Type: TABLE DATA; Schema: outbox; Owner: -
--

COPY outbox.held (reader, lane, "position", id, enqueued_at, due_at, first_failed_at, last_failed_at, attempts, reason, topic, key, payload, headers) FROM stdin;
7709992568453089740	6767425094931619416	2	01a2d5d1-2c53-7bf9-9c51-853bbce7fb16	2027-01-02 09:53:05.111774+00	2027-01-02 09:53:06.095879+00	2027-01-02 09:53:05.192253+00	2027-01-02 09:53:05.192253+00	1	the publisher gave no reason	t	\\x62	\\x7265747279696e67	\\x
7709992568453089740	6767425094931619416	3	01a2d5d1-2c53-75a1-8fc1-48b56ec0b59f	2027-01-02 09:53:05.11178+00	2027-01-02 09:53:05.192253+00	\N	\N	0		t	\\x62	\\x626568696e64207265747279696e67	\\x
7709992568453089740	8154438164107958145	6	01a2d5d1-2c53-75e0-be16-be99ecba9e7a	2027-01-02 09:53:05.11179+00	2027-01-02 09:53:05.192253+00	\N	\N	0		parked	\\x6b	\\x7061726b6564	\\x
7910015472673861961	5250496090966037073	4	01a2d5d1-2c53-7b58-9165-add3e5554cec	2027-01-02 09:53:05.111783+00	\N	2027-01-02 09:53:05.194114+00	2027-01-02 09:53:05.194114+00	1	no good	t	\\x63	\\x64656164	\\x
7910015472673861961	5250496090966037073	5	01a2d5d1-2c53-7bd8-8bc8-7ba9dd3b46bd	2027-01-02 09:53:05.111787+00	2027-01-02 09:53:05.194114+00	\N	\N	0		t	\\x63	\\x626568696e642064656164	\\x
\.


--
-- Data for Name: inbox; Type: TABLE DATA; Schema: outbox; Owner: -
--

COPY outbox.inbox (handled_at, handler, id) FROM stdin;
2027-01-02 09:53:05.258497+00	handler	\\x6964
\.


--
-- Data for Name: lanes; Type: TABLE DATA; Schema: outbox; Owner: -
--

COPY outbox.lanes (reader, lane, due_at, topic) FROM stdin;
7709992568453089740	8154438164107958145	2027-01-02 09:53:05.192253+00	parked
7709992568453089740	6767425094931619416	2027-01-02 09:53:06.095879+00	t
7910015472673861961	5250496090966037073	infinity	t
\.


--
-- Data for Name: log; Type: TABLE DATA; Schema: outbox; Owner: -
--

COPY outbox.log ("position", id, enqueued_at, topic, key, payload, headers) FROM stdin;
1	01a2d5d1-2c53-78a9-bcc8-986c618aacf1	2027-01-02 09:53:05.111597+00	t	\\x61	\\x64656c697665726564	\\x
2	01a2d5d1-2c53-7bf9-9c51-853bbce7fb16	2027-01-02 09:53:05.111774+00	t	\\x62	\\x7265747279696e67	\\x
3	01a2d5d1-2c53-75a1-8fc1-48b56ec0b59f	2027-01-02 09:53:05.11178+00	t	\\x62	\\x626568696e64207265747279696e67	\\x
4	01a2d5d1-2c53-7b58-9165-add3e5554cec	2027-01-02 09:53:05.111783+00	t	\\x63	\\x64656164	\\x
5	01a2d5d1-2c53-7bd8-8bc8-7ba9dd3b46bd	2027-01-02 09:53:05.111787+00	t	\\x63	\\x626568696e642064656164	\\x
6	01a2d5d1-2c53-75e0-be16-be99ecba9e7a	2027-01-02 09:53:05.11179+00	parked	\\x6b	\\x7061726b6564	\\x
7	01a2d5d1-2c53-737c-ac17-755eff55e8c7	2027-01-02 09:53:05.111793+00	unrouted	\\x6b	\\x756e726f75746564	\\x
8	01a2d5d1-2c5b-774d-8bf8-c9aba2c7fba7	2027-01-02 09:53:05.116945+00	t	\\x6c617465	\\x696e206120676170	\\x
9	01a2d5d1-2c5f-748d-90f4-90a9f3873910	2027-01-02 09:53:05.12332+00	t	\N	\\x64656c697665726564	\\x
10	01a2d5d1-2cc0-732c-baa9-76354ba45205	2027-01-02 09:53:05.21993+00	t	\\x000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff	\\x	\\x0000000168ffffffff000000016800000100000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff
11	01a2d5d1-2cc0-74a4-971d-a82bf11a9e3d	2027-01-02 09:53:05.219996+00	p	\\x6b	\\x706175736564	\\x
\.


--
-- Data for Name: readers; Type: TABLE DATA; Schema: outbox; Owner: -
--

COPY outbox.readers (id, route, generation, partition, partitions, kind, patterns, excluded, high_water, open, parked, intent, owner, expires_at, epoch, serial, paused, trouble) FROM stdin;
7709992568453089740	r	1	1	2	recording	{t,parked}	{}	9	\\x0800	\\x067061726b656404676f6e65	\\x	\N	-infinity	2	3	f	\N
7910015472673861961	r	1	0	2	recording	{t,parked}	{}	9	\\x0800	\\x	\\x	\N	-infinity	2	3	f	\N
6377976437945764525	paused	1	0	1	recording	{p}	{}	9	\\x0800	\\x	\\x	\N	-infinity	2	1	t	\N
1	unsettled	1	0	1	kafka	{x}	{}	0	\\x	\\x	\\x010772656365697074050202000001030401c1843d03776879000104	crashed	2027-01-02 09:53:05.24926+00	1	2	f	\N
\.


--
-- Data for Name: scheduled; Type: TABLE DATA; Schema: outbox; Owner: -
--

COPY outbox.scheduled (id, due_at, turn, topic, name, key, payload, headers) FROM stdin;
01a2d5d1-2cc0-762f-b87a-dc4dc57c425a	2027-01-02 09:53:06.217071+00	1	t	\N	\N	\\x7363686564756c6564	\\x
01a2d5d1-2cc8-739c-9fb5-a17391761052	2027-01-02 09:53:06.224377+00	2	outbox.deadline.order	due	\\x31	\\x37	\\x0000000d6f7574626f782e666f726d617400000001310000000b6f7574626f782e6e616d6500000003647565
01a2d5d1-2cc8-777f-9070-d2e80fab3250	2126-01-02 10:03:53.224377+00	3	outbox.deadline.order	far	\\x31	\N	\\x0000000d6f7574626f782e666f726d617400000001310000000b6f7574626f782e6e616d6500000003666172
\.


--
-- Data for Name: state; Type: TABLE DATA; Schema: outbox; Owner: -
--

COPY outbox.state (only_row, version, oldest_release, revision, inbox_horizon) FROM stdin;
t	1	{0,1,0}	4	\N
\.


--
-- Name: barrier; Type: SEQUENCE SET; Schema: outbox; Owner: -
--

SELECT pg_catalog.setval('outbox.barrier', 1, true);


--
-- Name: checked_position; Type: SEQUENCE SET; Schema: outbox; Owner: -
--

SELECT pg_catalog.setval('outbox.checked_position', 0, true);


--
-- Name: checked_until; Type: SEQUENCE SET; Schema: outbox; Owner: -
--

SELECT pg_catalog.setval('outbox.checked_until', 0, true);


--
-- Name: moving; Type: SEQUENCE SET; Schema: outbox; Owner: -
--

SELECT pg_catalog.setval('outbox.moving', 0, false);


--
-- Name: positions; Type: SEQUENCE SET; Schema: outbox; Owner: -
--

SELECT pg_catalog.setval('outbox.positions', 11, true);


--
-- Name: turns; Type: SEQUENCE SET; Schema: outbox; Owner: -
--

SELECT pg_catalog.setval('outbox.turns', 3, true);


--
-- Name: wake; Type: SEQUENCE SET; Schema: outbox; Owner: -
--

SELECT pg_catalog.setval('outbox.wake', 1798883590174, true);


--
-- Name: candidates candidates_pkey; Type: CONSTRAINT; Schema: outbox; Owner: -
--

ALTER TABLE ONLY outbox.candidates
    ADD CONSTRAINT candidates_pkey PRIMARY KEY (owner);


--
-- Name: dedup dedup_pkey; Type: CONSTRAINT; Schema: outbox; Owner: -
--

ALTER TABLE ONLY outbox.dedup
    ADD CONSTRAINT dedup_pkey PRIMARY KEY (topic, key);


--
-- Name: held held_pkey; Type: CONSTRAINT; Schema: outbox; Owner: -
--

ALTER TABLE ONLY outbox.held
    ADD CONSTRAINT held_pkey PRIMARY KEY (reader, lane, "position");


--
-- Name: inbox inbox_pkey; Type: CONSTRAINT; Schema: outbox; Owner: -
--

ALTER TABLE ONLY outbox.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (handler, id);


--
-- Name: lanes lanes_pkey; Type: CONSTRAINT; Schema: outbox; Owner: -
--

ALTER TABLE ONLY outbox.lanes
    ADD CONSTRAINT lanes_pkey PRIMARY KEY (reader, lane);


--
-- Name: log log_pkey; Type: CONSTRAINT; Schema: outbox; Owner: -
--

ALTER TABLE ONLY outbox.log
    ADD CONSTRAINT log_pkey PRIMARY KEY ("position");


--
-- Name: readers readers_pkey; Type: CONSTRAINT; Schema: outbox; Owner: -
--

ALTER TABLE ONLY outbox.readers
    ADD CONSTRAINT readers_pkey PRIMARY KEY (id);


--
-- Name: scheduled scheduled_pkey; Type: CONSTRAINT; Schema: outbox; Owner: -
--

ALTER TABLE ONLY outbox.scheduled
    ADD CONSTRAINT scheduled_pkey PRIMARY KEY (id);


--
-- Name: state state_pkey; Type: CONSTRAINT; Schema: outbox; Owner: -
--

ALTER TABLE ONLY outbox.state
    ADD CONSTRAINT state_pkey PRIMARY KEY (only_row);


--
-- Name: dedup_expiry; Type: INDEX; Schema: outbox; Owner: -
--

CREATE INDEX dedup_expiry ON outbox.dedup USING btree (expires_at);


--
-- Name: held_dead; Type: INDEX; Schema: outbox; Owner: -
--

CREATE INDEX held_dead ON outbox.held USING btree (reader, "position") WHERE (due_at IS NULL);


--
-- Name: inbox_expiry; Type: INDEX; Schema: outbox; Owner: -
--

CREATE INDEX inbox_expiry ON outbox.inbox USING btree (handled_at);


--
-- Name: lanes_due; Type: INDEX; Schema: outbox; Owner: -
--

CREATE INDEX lanes_due ON outbox.lanes USING btree (reader, topic, due_at) WHERE (length(topic) >= 0);


--
-- Name: readers_high_water; Type: INDEX; Schema: outbox; Owner: -
--

CREATE INDEX readers_high_water ON outbox.readers USING btree (high_water);


--
-- Name: scheduled_due; Type: INDEX; Schema: outbox; Owner: -
--

CREATE INDEX scheduled_due ON outbox.scheduled USING btree (due_at, turn);


--
-- Name: scheduled_name; Type: INDEX; Schema: outbox; Owner: -
--

CREATE INDEX scheduled_name ON outbox.scheduled USING btree (name, topic, key) WHERE (name IS NOT NULL);


--
-- Name: readers cursor_moved; Type: TRIGGER; Schema: outbox; Owner: -
--

CREATE TRIGGER cursor_moved AFTER INSERT OR UPDATE OF high_water ON outbox.readers FOR EACH STATEMENT EXECUTE FUNCTION outbox.end_check();


--
-- Name: FUNCTION repair_sequence(); Type: ACL; Schema: outbox; Owner: -
--

REVOKE ALL ON FUNCTION outbox.repair_sequence() FROM PUBLIC;


--
-- PostgreSQL database dump complete
--

\unrestrict mN4gVQIBjsrfuYp7rwm4gEF6EKxP7m9uptad5gnrWlQccVEWnNnixyx0k8dyxVQ

