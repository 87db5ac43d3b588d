-- Whoever adds to the log does four things in order, so that no reset of `positions` can hide a message:
--   1. Reads `positions`. That takes its lock, which makes a relay that raises `passed` later on keep the gap open.
--   2. Checks that this is not below `passed`.
--   3. Inserts.
--   4. Checks that the positions that it got follow the one that it read.

CREATE FUNCTION @schema@.refuse_reset() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_not_in_prerequisite_state
        USING MESSAGE = 'outbox: the sequence @name@.positions was reset, so a message could be missed',
              HINT = 'A running relay repairs this. To do it now: SELECT @schema@.repair_sequence()';
END $$;

-- Fails if no relay would find a new message, and wakes the relays if one has asked for that. If none has, it spares
-- other writers this work for 50 ms, or until a cursor moves. Returns true.
CREATE OR REPLACE FUNCTION @schema@.check_append(notify boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    now_us bigint := pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) * 1000000;
    -- The cursors count too, since `passed` may have been reset along with `positions`.
    passed bigint := greatest(pg_catalog.pg_sequence_last_value('@schema@.passed'), max(high_water), 0)
                     FROM @schema@.readers;
BEGIN
    -- `positions` is read last, so only a reset can put it behind.
    IF coalesce(pg_catalog.pg_sequence_last_value('@schema@.positions'), -1) < passed THEN
        PERFORM @schema@.refuse_reset();
    ELSIF pg_catalog.pg_sequence_last_value('@schema@.wake') > now_us / 1000 THEN
        PERFORM @schema@.notify_at_commit('') WHERE notify;
    ELSE
        PERFORM pg_catalog.setval('@schema@.checked_until', now_us + 50000);
    END IF;
    RETURN true;
END $$;

-- Steps 1 and 2. Returns where `positions` stood.
CREATE FUNCTION @schema@.begin_append(notify boolean) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    issued bigint := pg_catalog.pg_sequence_last_value('@schema@.positions');
BEGIN
    PERFORM @schema@.check_append(notify);
    RETURN issued;
END $$;

-- Step 4.
CREATE FUNCTION @schema@.end_append(issued bigint, taken bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF taken > 0 AND pg_catalog.currval('@schema@.positions') - taken < issued THEN
        PERFORM @schema@.refuse_reset();
    END IF;
END $$;

-- One message. Microseconds count here, so the steps are written out: a call, a second table or a SET clause would each
-- cost 2 to 5% of a transaction.
CREATE OR REPLACE PROCEDURE @schema@.append(id text, topic text, key bytea, payload bytea, headers bytea, notify boolean)
LANGUAGE plpgsql AS $$
DECLARE
    issued bigint := pg_catalog.pg_sequence_last_value('@schema@.positions');
BEGIN
    IF (issued >= pg_catalog.pg_sequence_last_value('@schema@.passed')
        AND pg_catalog.to_timestamp(pg_catalog.pg_sequence_last_value('@schema@.checked_until') / 1e6::float8)
            > pg_catalog.clock_timestamp()) IS NOT TRUE THEN
        PERFORM @schema@.check_append(notify);
    END IF;
    INSERT INTO @schema@.log (id, topic, key, payload, headers) VALUES (id::uuid, topic, key, payload, headers);
    IF pg_catalog.currval('@schema@.positions') <= issued THEN
        PERFORM @schema@.refuse_reset();
    END IF;
END $$;

-- Returns the ids, joined by commas. With no deduplication keys they are the ids given, and it returns NULL.
CREATE OR REPLACE FUNCTION @schema@.append_many(
    packed bytea, topics text[], starts integer[], key_sizes integer[],
    payload_sizes integer[], header_sizes integer[], dedup_sizes integer[],
    dues text[], names text[], notify boolean, lock_key boolean, dedup_window interval)
RETURNS text LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    firsts uuid[];
    issued bigint;
    taken bigint;
BEGIN
    IF lock_key OR dedup_sizes IS NOT NULL THEN
        SELECT @schema@.admit(array_agg(id ORDER BY n), topics, array_agg(key ORDER BY n),
                              array_agg(dedup_key ORDER BY n), dedup_window, lock_key)
        INTO firsts
        FROM @schema@.unpack(packed, topics, starts, key_sizes, payload_sizes, header_sizes, dedup_sizes);
    END IF;
    IF dues IS NULL OR array_position(dues, NULL) IS NOT NULL THEN
        issued := @schema@.begin_append(notify);
        INSERT INTO @schema@.log (id, topic, key, payload, headers)
        SELECT id, topic, key, payload, headers
        FROM @schema@.unpack(packed, topics, starts, key_sizes, payload_sizes, header_sizes, dedup_sizes, dues)
        WHERE due IS NULL AND (firsts IS NULL OR firsts[n] = id)
        ORDER BY n;
        GET DIAGNOSTICS taken = ROW_COUNT;
        PERFORM @schema@.end_append(issued, taken);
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

-- Moves due messages into the log. `wait` is the microseconds until the next look.
-- The advisory lock makes one mover at a time, for as long as its statement runs.
CREATE OR REPLACE FUNCTION @schema@.promote(most bigint, most_bytes bigint, OUT moved bigint, OUT wait bigint,
    OUT deadline_topics text)
LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := pg_catalog.date_part('epoch', now()) * 1000;
    places tid[];
    issued bigint;
    first_due timestamptz := (SELECT min(due_at) FROM @schema@.scheduled);
BEGIN
    moved := 0;
    IF first_due <= now()
       AND pg_catalog.pg_try_advisory_xact_lock(pg_catalog.hashtextextended('@channel@ mover', 0)) THEN
        PERFORM @schema@.repair_sequence();
        places := @schema@.lock_due(most, most_bytes);
        SELECT string_agg(topic, chr(10)) INTO deadline_topics
        FROM (SELECT DISTINCT topic FROM @schema@.scheduled WHERE ctid = ANY (places) OFFSET 0) AS topics
        WHERE starts_with(topic, 'outbox.');
        issued := @schema@.begin_append(false);
        -- OFFSET 0 keeps the planner from walking the whole index to save the sort.
        INSERT INTO @schema@.log (id, topic, key, payload, headers)
        SELECT id, topic, key, payload, headers
        FROM (SELECT * FROM @schema@.scheduled WHERE ctid = ANY (places) OFFSET 0) AS due ORDER BY due_at, turn;
        DELETE FROM @schema@.scheduled WHERE ctid = ANY (places);
        GET DIAGNOSTICS moved = ROW_COUNT;
        PERFORM @schema@.end_append(issued, moved);
    END IF;
    IF moved > 0 THEN
        PERFORM @schema@.notify('');
        -- A crash only undoes the move, and a relay flushes what it reads. So the next batch need not wait.
        SET LOCAL synchronous_commit = off;
    END IF;
    IF moved >= 5 THEN
        PERFORM pg_catalog.setval('@schema@.moving', now_ms + 500);
    END IF;
    wait := CASE WHEN moved > 0 THEN 0
                 WHEN first_due <= now() THEN 20000
                 ELSE least(pg_catalog.date_part('epoch', first_due - pg_catalog.clock_timestamp()), 1) * 1000000 END;
    -- Writers may have kept silent.
    IF now_ms < pg_catalog.pg_sequence_last_value('@schema@.moving') + 1000 THEN
        wait := least(wait, 20000);
    END IF;
END $$;
