-- The append functions take messages that are already validated and encoded.

-- Fails if no relay would find a new message, and wakes the relays if one has asked for that. If none has, it spares
-- other writers this work for 50 ms, or until a cursor moves. Returns true.
CREATE FUNCTION @schema@.check_append(notify boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    now_us bigint := pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) * 1000000;
    issued bigint;
    passed bigint;
BEGIN
    -- The sequence is read after the snapshot is taken, so only a reset can put it behind a cursor.
    SELECT pg_catalog.pg_sequence_last_value('@schema@.positions'), max(high_water) INTO issued, passed
    FROM @schema@.readers;
    IF issued IS NULL OR issued < passed THEN
        RAISE object_not_in_prerequisite_state
            USING MESSAGE = 'outbox: the sequence @name@.positions was reset, so a message could be missed',
                  HINT = 'A running relay repairs this. To do it now: SELECT @schema@.repair_sequence()';
    ELSIF pg_catalog.pg_sequence_last_value('@schema@.wake') > now_us / 1000 THEN
        PERFORM pg_catalog.pg_notify('@channel@', '') WHERE notify;
    -- A transaction with an old snapshot sees old cursors, and must not vouch for a sequence that went back.
    ELSIF issued >= coalesce(pg_catalog.pg_sequence_last_value('@schema@.checked_position'), 0) THEN
        PERFORM pg_catalog.setval('@schema@.checked_position', issued);
        PERFORM pg_catalog.setval('@schema@.checked_until', now_us + 50000);
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION @schema@.end_check() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.setval('@schema@.checked_until', 0);
    RETURN NULL;
END $$;
CREATE TRIGGER cursor_moved AFTER INSERT OR UPDATE OF high_water ON @schema@.readers
    EXECUTE FUNCTION @schema@.end_check();

-- Creates `append`, for one message. A reset of `positions` alone fails its first comparison, and old copies of all the
-- sequences fail the second.
--
-- Microseconds count here. CALL is not planned; a second statement, a second table or a SET clause would each cost 2 to
-- 5% of a transaction; and the id is text so that no driver needs a cast. SQL is quicker than PL/pgSQL from
-- PostgreSQL 18, which is the first to keep its plan.
DO $$
DECLARE
    head text := 'CREATE PROCEDURE @schema@.append(id text, topic text, key bytea, payload bytea, headers bytea,
                                                   notify boolean) ';
    body text := $body$
    INSERT INTO @schema@.log (id, topic, key, payload, headers)
    SELECT id::uuid, topic, key, payload, headers
    WHERE pg_catalog.pg_sequence_last_value('@schema@.positions')
              >= pg_catalog.pg_sequence_last_value('@schema@.checked_position')
          AND pg_catalog.to_timestamp(pg_catalog.pg_sequence_last_value('@schema@.checked_until') / 1e6::float8)
              > pg_catalog.clock_timestamp()
          OR @schema@.check_append(notify);
    $body$;
BEGIN
    EXECUTE head || CASE WHEN current_setting('server_version_num')::integer >= 180000
                         THEN 'LANGUAGE sql AS ' || quote_literal(body)
                         ELSE 'LANGUAGE plpgsql AS ' || quote_literal('BEGIN' || body || 'END') END;
END $$;

-- Takes the locks that a batch asks for, in sorted order so that two batches cannot deadlock. Returns each
-- message's id, or that of the earlier message which it repeats.
CREATE FUNCTION @schema@.admit(ids uuid[], topics text[], keys bytea[], dedup_keys bytea[], dedup_window interval,
                               lock_key boolean) RETURNS uuid[]
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF lock_key THEN
        PERFORM pg_catalog.pg_advisory_xact_lock(lane)
        FROM (SELECT DISTINCT pg_catalog.hashtextextended('@name@ ' || topic || ' ' || encode(key, 'hex'), 0) AS lane
              FROM unnest(topics, keys) AS message (topic, key) WHERE key IS NOT NULL ORDER BY 1) AS lanes;
    END IF;
    INSERT INTO @schema@.dedup AS first (topic, key, id, expires_at)
    SELECT DISTINCT ON (1, 2) topic COLLATE "C", key, id, pg_catalog.clock_timestamp() + dedup_window
    FROM unnest(ids, topics, dedup_keys) WITH ORDINALITY AS message (id, topic, key, n)
    WHERE key IS NOT NULL ORDER BY 1, 2, n
    ON CONFLICT (topic, key) DO UPDATE SET id = excluded.id, expires_at = excluded.expires_at
        WHERE first.expires_at <= pg_catalog.clock_timestamp();
    -- A second statement, because the winner may have committed after the first one's snapshot.
    RETURN ARRAY(
        SELECT coalesce((SELECT first.id FROM @schema@.dedup AS first
                         WHERE first.topic = message.topic AND first.key = message.key), message.id)
        FROM unnest(ids, topics, dedup_keys) WITH ORDINALITY AS message (id, topic, key, n) ORDER BY n);
END $$;

CREATE FUNCTION @schema@.append_admitted(id uuid, topic text, key bytea, payload bytea, headers bytea, notify boolean,
                                         lock_key boolean, dedup_key bytea, dedup_window interval,
                                         due_at timestamptz = NULL)
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    first uuid := id;
BEGIN
    IF lock_key OR dedup_key IS NOT NULL THEN
        first := (@schema@.admit(ARRAY[id], ARRAY[topic], ARRAY[key], ARRAY[dedup_key], dedup_window, lock_key))[1];
    END IF;
    IF first = id AND due_at IS NULL THEN
        CALL @schema@.append(id::text, topic, key, payload, headers, notify);
    ELSIF first = id THEN
        INSERT INTO @schema@.scheduled (id, due_at, topic, key, payload, headers)
        VALUES (id, due_at, topic, key, payload, headers);
        PERFORM @schema@.wake_movers(due_at, notify);
    END IF;
    RETURN first;
END $$;

-- A batch travels as one string of bytes, since every driver can bind that. A message's id, key, payload,
-- headers and deduplication key follow each other from its start. A NULL size is an absent part.
CREATE FUNCTION @schema@.unpack(packed bytea, topics text[], starts integer[], key_sizes integer[],
                                payload_sizes integer[], header_sizes integer[], dedup_sizes integer[],
                                dues text[] = NULL, names text[] = NULL)
RETURNS TABLE (n bigint, id uuid, topic text, key bytea, payload bytea, headers bytea, dedup_key bytea, due text,
               name text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT n, encode(substr(packed, start, 16), 'hex')::uuid, topic,
           substr(packed, start + 16, k),
           substr(packed, start + 16 + coalesce(k, 0), p),
           substr(packed, start + 16 + coalesce(k, 0) + coalesce(p, 0), h),
           substr(packed, start + 16 + coalesce(k, 0) + coalesce(p, 0) + h, d), due, name
    FROM unnest(topics, starts, key_sizes, payload_sizes, header_sizes, dedup_sizes, dues, names)
         WITH ORDINALITY AS message (topic, start, k, p, h, d, due, name, n)
$$;

-- Returns the ids, joined by commas. With no deduplication keys they are the ids given, and it returns NULL.
CREATE FUNCTION @schema@.append_many(packed bytea, topics text[], starts integer[], key_sizes integer[],
                                     payload_sizes integer[], header_sizes integer[], dedup_sizes integer[],
                                     dues text[], names text[], notify boolean, lock_key boolean, dedup_window interval)
RETURNS text LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    firsts uuid[];
BEGIN
    IF lock_key OR dedup_sizes IS NOT NULL THEN
        SELECT @schema@.admit(array_agg(id ORDER BY n), topics, array_agg(key ORDER BY n),
                              array_agg(dedup_key ORDER BY n), dedup_window, lock_key)
        INTO firsts
        FROM @schema@.unpack(packed, topics, starts, key_sizes, payload_sizes, header_sizes, dedup_sizes);
    END IF;
    IF dues IS NULL OR array_position(dues, NULL) IS NOT NULL THEN
        PERFORM @schema@.check_append(notify);
        INSERT INTO @schema@.log (id, topic, key, payload, headers)
        SELECT id, topic, key, payload, headers
        FROM @schema@.unpack(packed, topics, starts, key_sizes, payload_sizes, header_sizes, dedup_sizes, dues)
        WHERE due IS NULL AND (firsts IS NULL OR firsts[n] = id)
        ORDER BY n;
    END IF;
    IF dues IS NOT NULL THEN
        INSERT INTO @schema@.scheduled (id, due_at, topic, name, key, payload, headers)
        SELECT id, @schema@.due_time(due), topic, name, key, payload, headers
        FROM @schema@.unpack(packed, topics, starts, key_sizes, payload_sizes, header_sizes, dedup_sizes, dues, names)
        WHERE due IS NOT NULL AND (firsts IS NULL OR firsts[n] = id)
        ORDER BY n;
        PERFORM @schema@.wake_movers(min(@schema@.due_time(due)), notify) FROM unnest(dues) AS due;
    END IF;
    RETURN CASE WHEN dedup_sizes IS NOT NULL THEN array_to_string(firsts, ',') END;
END $$;
