-- A due time as the C++ writers send it: '+' and a delay, or '@' and a time since 1970, in microseconds.
-- A delay counts from the statement, so that a batch keeps its order.
CREATE FUNCTION @schema@.due_time(due text) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN left(due, 1) = '+' THEN pg_catalog.statement_timestamp() ELSE 'epoch' END
           + substr(due, 2)::bigint * interval '1 microsecond'
$$;

-- A due time as the SQL functions take it, or NULL for none. The limits are those of outbox::Due.
CREATE FUNCTION @schema@.due_time(due_at timestamptz, delay interval) RETURNS timestamptz LANGUAGE plpgsql AS $$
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

-- Movers look once a second anyway, so only a message that is due sooner than two of those is worth the lock
-- that a notification takes.
CREATE FUNCTION @schema@.wake_movers(due_at timestamptz, notify boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF notify AND due_at < pg_catalog.clock_timestamp() + interval '2 seconds'
       AND coalesce(pg_catalog.pg_sequence_last_value('@schema@.moving'), 0)
           < pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) * 1000 THEN
        PERFORM pg_catalog.pg_notify('@channel@', 'scheduled');
    END IF;
END $$;

-- True if the message will never be sent, provided that this transaction commits.
CREATE FUNCTION @schema@.cancel(id uuid) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM @schema@.scheduled WHERE scheduled.id = cancel.id;
    RETURN FOUND;
END $$;

-- Cancels the deadlines of that name, in one scope or in all, and counts them.
CREATE FUNCTION @schema@.cancel_all(name text, scope_type text = NULL, scope_id bytea = NULL) RETURNS bigint
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    cancelled bigint;
BEGIN
    IF pg_catalog.num_nulls(scope_type, scope_id) = 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'outbox: give both scope_type and scope_id, or neither';
    ELSIF scope_type IS NULL THEN
        DELETE FROM @schema@.scheduled WHERE scheduled.name = cancel_all.name;
    ELSE
        DELETE FROM @schema@.scheduled
        WHERE scheduled.name = cancel_all.name AND topic = 'outbox.deadline.' || scope_type AND key = scope_id;
    END IF;
    GET DIAGNOSTICS cancelled = ROW_COUNT;
    RETURN cancelled;
END $$;

-- False if the message is no longer scheduled.
CREATE FUNCTION @schema@.reschedule(id uuid, due_at timestamptz = NULL, delay interval = NULL, notify boolean = true)
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    new_time timestamptz := @schema@.due_time(due_at, delay);
BEGIN
    IF new_time IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'outbox: give due_at or delay';
    END IF;
    UPDATE @schema@.scheduled SET due_at = new_time, turn = DEFAULT WHERE scheduled.id = reschedule.id;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM @schema@.wake_movers(new_time, notify);
    RETURN true;
END $$;

-- Locks the first due messages, and returns their places. A message that an open transaction is cancelling
-- may yet stay, so its whole lane is passed over, and no writer is waited for.
CREATE FUNCTION @schema@.lock_due(most bigint, most_bytes bigint) RETURNS tid[] LANGUAGE plpgsql AS $$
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
              FROM @schema@.scheduled
              WHERE due_at <= now()
                AND (cardinality(stuck) = 0
                     OR topic::bytea || ' ' || coalesce(key, uuid_send(id)) NOT IN (SELECT unnest(stuck)))
              ORDER BY due_at, turn LIMIT fit) AS due;
        IF bytes > most_bytes AND cardinality(places) > 1 THEN
            fit := greatest(least(cardinality(places) / 2, cardinality(places) * most_bytes / bytes), 1);
            CONTINUE;
        END IF;
        IF (SELECT count(*) FROM (SELECT FROM @schema@.scheduled WHERE ctid = ANY (places) FOR UPDATE SKIP LOCKED) AS ours)
           = cardinality(places) THEN
            RETURN places;
        END IF;
        newly_stuck := ARRAY(
            SELECT topic::bytea || ' ' || coalesce(key, uuid_send(id)) FROM @schema@.scheduled
            WHERE ctid = ANY (places) AND ctid NOT IN (
                SELECT ctid FROM @schema@.scheduled WHERE ctid = ANY (places) FOR UPDATE SKIP LOCKED));
        IF cardinality(newly_stuck) = 0 THEN
            RETURN places;
        END IF;
        stuck := stuck || newly_stuck;
        fit := most;
    END LOOP;
    RETURN NULL;
END $$;

-- Moves due messages into the log. `wait` is the microseconds until the next look.
-- The advisory lock makes one mover at a time, for as long as its statement runs.
CREATE FUNCTION @schema@.promote(most bigint, most_bytes bigint, OUT moved bigint, OUT wait bigint,
                                 OUT deadline_topics text)
LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := pg_catalog.date_part('epoch', now()) * 1000;
    places tid[];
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
        -- OFFSET 0 keeps the planner from walking the whole index to save the sort.
        INSERT INTO @schema@.log (id, topic, key, payload, headers)
        SELECT id, topic, key, payload, headers
        FROM (SELECT * FROM @schema@.scheduled WHERE ctid = ANY (places) OFFSET 0) AS due ORDER BY due_at, turn;
        DELETE FROM @schema@.scheduled WHERE ctid = ANY (places);
        GET DIAGNOSTICS moved = ROW_COUNT;
    END IF;
    IF moved > 0 THEN
        PERFORM pg_catalog.pg_notify('@channel@', '');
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
