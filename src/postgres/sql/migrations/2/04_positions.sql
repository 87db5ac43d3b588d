-- No writer may take a position at or below this. It rises before a gap is proven empty and before a cursor is stored.
-- A sequence, so that a transaction with an old snapshot sees its present value. It takes over from checked_position.
CREATE SEQUENCE @schema@.passed MINVALUE 0;
GRANT SELECT ON SEQUENCE @schema@.passed TO PUBLIC;

-- Raises `passed` over every cursor and every position issued so far, and returns the highest of those.
CREATE FUNCTION @schema@.raise_passed() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- pg_sequence_last_value would take the lock that marks a writer.
    mark bigint := greatest((SELECT last_value FROM @schema@.positions WHERE is_called),
                            (SELECT max(high_water) FROM @schema@.readers), 0);
BEGIN
    IF mark <= pg_sequence_last_value('@schema@.passed') THEN
        RETURN mark;
    END IF;
    -- The lock keeps a slower caller from lowering the value. Rolling the block back frees the lock long before the
    -- commit, and does not undo setval.
    BEGIN
        PERFORM pg_advisory_xact_lock(hashtextextended('@channel@ passed', 0));
        PERFORM setval('@schema@.passed', greatest(mark, pg_sequence_last_value('@schema@.passed')));
        RAISE transaction_rollback;
    EXCEPTION WHEN transaction_rollback THEN
        RETURN mark;
    END;
END $$;

CREATE OR REPLACE FUNCTION @schema@.end_check() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM @schema@.raise_passed(), pg_catalog.setval('@schema@.checked_until', 0);
    RETURN NULL;
END $$;

-- No sequence gets as far as 2^62, so a row beyond that was given its position by hand. Following it would use up
-- the positions.
CREATE OR REPLACE FUNCTION @schema@.highest_position() RETURNS bigint LANGUAGE sql AS $$
    SELECT greatest((SELECT max(position) FROM @schema@.log WHERE position < 1::bigint << 62),
                    (SELECT max(high_water) FROM @schema@.readers), (SELECT last_value FROM @schema@.passed))
$$;

-- Advances a sequence that is behind the log or a relay, as it is after logical replication. A row that is too far
-- ahead for that gets a new position. True if there was anything to do.
CREATE OR REPLACE FUNCTION @schema@.repair_sequence() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
DECLARE
    highest bigint := greatest(@schema@.highest_position(), (SELECT max(position) FROM @schema@.log));
    stray bigint;
BEGIN
    IF (SELECT is_called AND last_value >= highest FROM @schema@.positions) THEN
        RETURN false;
    END IF;
    -- Changes nothing, but waits for every writer and keeps them out. Any other clause would replace the sequence's
    -- file under those who read it.
    ALTER SEQUENCE @schema@.positions OWNED BY NONE;
    highest := setval('@schema@.positions', greatest(@schema@.highest_position(), last_value)) FROM @schema@.positions;
    FOR stray IN SELECT position FROM @schema@.log WHERE position > highest ORDER BY position LOOP
        UPDATE @schema@.log SET position = DEFAULT WHERE position = stray;
    END LOOP;
    PERFORM @schema@.raise_passed(), setval('@schema@.checked_until', 0);
    RETURN true;
END $$;

DO $$ BEGIN PERFORM @schema@.raise_passed(); END $$;
