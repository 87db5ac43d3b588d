-- When a reader was last removed. It tells a relay that a missing route was removed on purpose, and not lost.
CREATE TABLE @schema@.removals (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    removed_at timestamptz NOT NULL
);

-- A trigger, so that removals by earlier releases count too.
CREATE FUNCTION @schema@.note_removal() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO @schema@.removals AS last (removed_at) VALUES (clock_timestamp())
    ON CONFLICT (only_row) DO UPDATE SET removed_at = greatest(excluded.removed_at, last.removed_at + '1 microsecond');
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION @schema@.note_removal FROM PUBLIC;
CREATE TRIGGER reader_removed AFTER DELETE ON @schema@.readers FOR EACH ROW EXECUTE FUNCTION @schema@.note_removal();

-- In microseconds since 1970, or 0.
CREATE FUNCTION @schema@.last_removal() RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((SELECT (extract(epoch FROM removed_at) * 1000000)::bigint FROM @schema@.removals), 0)
$$;

-- The row of `state` describes the schema, so it outlasts a TRUNCATE of every table.
CREATE FUNCTION @schema@.keep_state() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    setting text := 'outbox.state_' || TG_RELID;
BEGIN
    IF TG_WHEN = 'BEFORE' THEN
        PERFORM set_config(setting, (SELECT coalesce(jsonb_agg(state), '[]')::text FROM @schema@.state), true);
    ELSE
        INSERT INTO @schema@.state
        SELECT * FROM jsonb_populate_recordset(NULL::@schema@.state, current_setting(setting)::jsonb);
    END IF;
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION @schema@.keep_state FROM PUBLIC;
CREATE TRIGGER before_truncate BEFORE TRUNCATE ON @schema@.state EXECUTE FUNCTION @schema@.keep_state();
CREATE TRIGGER after_truncate AFTER TRUNCATE ON @schema@.state EXECUTE FUNCTION @schema@.keep_state();

-- A restore of data alone, or a subscription, brings a row of its own. That replaces ours, but for the columns that
-- describe the schema, which the restore has not changed.
CREATE FUNCTION @schema@.replace_state() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    former record;
BEGIN
    DELETE FROM @schema@.state WHERE only_row RETURNING version, oldest_release INTO former;
    IF FOUND THEN
        NEW.version := former.version;
        NEW.oldest_release := former.oldest_release;
    END IF;
    RETURN NEW;
END $$;
REVOKE EXECUTE ON FUNCTION @schema@.replace_state FROM PUBLIC;
CREATE TRIGGER before_insert BEFORE INSERT ON @schema@.state FOR EACH ROW EXECUTE FUNCTION @schema@.replace_state();
ALTER TABLE @schema@.state ENABLE ALWAYS TRIGGER before_insert;
