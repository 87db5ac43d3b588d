CREATE FUNCTION @schema@.resolve_dead(of_reader bigint, positions bigint[], replay boolean) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    dead tid[];
    touched bigint[];
BEGIN
    PERFORM FROM @schema@.readers WHERE id = of_reader FOR UPDATE;
    SELECT array_agg(copy.ctid), array_agg(copy.lane) INTO dead, touched
    FROM (SELECT DISTINCT unnest(positions) AS at) AS wanted,
    LATERAL (SELECT ctid, lane FROM @schema@.held WHERE reader = of_reader AND position >= wanted.at
             AND position <= wanted.at AND due_at IS NULL ORDER BY position LIMIT 1) AS copy;
    IF replay THEN
        UPDATE @schema@.held SET due_at = now(), attempts = 0 WHERE ctid = ANY (dead);
    ELSE
        DELETE FROM @schema@.held WHERE ctid = ANY (dead);
    END IF;
    PERFORM @schema@.index_lanes(of_reader, touched);
    PERFORM pg_catalog.pg_notify('@channel@', 'held');
    RETURN coalesce(cardinality(dead), 0);
END $$;

-- Checks the next `most` lanes past `after` against the held set. `last` is NULL when there are none.
CREATE FUNCTION @schema@.repair_lanes(of_reader bigint, after bigint, most bigint, OUT last bigint, OUT mended bigint)
LANGUAGE plpgsql AS $$
DECLARE
    next bigint[];
BEGIN
    next := ARRAY(
        WITH RECURSIVE walk (lane) AS (
            SELECT after
            UNION ALL
            SELECT least((SELECT min(lane) FROM @schema@.held WHERE reader = of_reader AND lane > walk.lane),
                         (SELECT min(lane) FROM @schema@.lanes WHERE reader = of_reader AND lane > walk.lane))
            FROM walk WHERE lane IS NOT NULL)
        SELECT lane FROM walk WHERE lane > after LIMIT most);
    last := next[cardinality(next)];
    mended := 0;
    IF last IS NOT NULL THEN
        PERFORM FROM @schema@.readers WHERE id = of_reader FOR UPDATE;
        mended := @schema@.index_lanes(of_reader, next);
    END IF;
END $$;

CREATE FUNCTION @schema@.highest_position() RETURNS bigint LANGUAGE sql AS $$
    SELECT greatest((SELECT max(position) FROM @schema@.log), (SELECT max(high_water) FROM @schema@.readers), 0)
$$;

-- Advances a sequence that was reset, as it is after logical replication. True if it had to.
CREATE FUNCTION @schema@.repair_sequence() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
DECLARE
    highest bigint := @schema@.highest_position();
BEGIN
    IF (SELECT is_called AND last_value >= highest FROM @schema@.positions) THEN
        RETURN false;
    END IF;
    -- Changes nothing, but waits for every writer and keeps them out. Any other clause would replace the sequence's
    -- file under those who read it.
    ALTER SEQUENCE @schema@.positions OWNED BY NONE;
    PERFORM setval('@schema@.positions', greatest(@schema@.highest_position(), last_value)) FROM @schema@.positions;
    PERFORM setval('@schema@.checked_until', 0), setval('@schema@.checked_position', 0);
    RETURN true;
END $$;
REVOKE EXECUTE ON FUNCTION @schema@.repair_sequence FROM PUBLIC;

INSERT INTO @schema@.state (version, oldest_release) VALUES (1, '{0,1,0}');
