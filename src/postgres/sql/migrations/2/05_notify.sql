-- The queue of notifications is the whole server's, and any listener that is stuck fills it. A notification that does
-- not fit fails its commit, so none is sent from half full on. False if it was left out.
CREATE FUNCTION @schema@.notify(payload text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.pg_notification_queue_usage() >= 0.5 THEN
        RETURN false;
    END IF;
    PERFORM pg_catalog.pg_notify('@channel@', payload);
    RETURN true;
END $$;

-- Always empty. It is here for its trigger, which is the only way to run something at a commit.
-- To shorten its file, a vacuum would lock writers out.
CREATE UNLOGGED TABLE @schema@.wake_ups (payload text NOT NULL) WITH (vacuum_truncate = false);

-- Before PostgreSQL 18, the trigger fires as the role that commits, which may have no right in this schema.
CREATE FUNCTION @schema@.send_wake_up() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A transaction that has notified cannot be prepared, and SET CONSTRAINTS fires this before anyone knows how the
    -- transaction will end. A false match only leaves the message to the next poll.
    IF (current_query() ~* 'prepare[[:space:]]+transaction|set[[:space:]]+constraints') IS NOT TRUE THEN
        PERFORM @schema@.notify(NEW.payload);
    END IF;
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION @schema@.send_wake_up FROM PUBLIC;
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON @schema@.wake_ups DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION @schema@.send_wake_up();
ALTER TABLE @schema@.wake_ups ENABLE ALWAYS TRIGGER at_commit;

-- For the application's transactions, which can stay open while the queue fills. A scan of the table would make
-- serializable writers conflict.
CREATE FUNCTION @schema@.notify_at_commit(payload text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    asked text := '@channel@.notify_' || payload;
    place tid;
BEGIN
    IF current_setting(asked, true) IS DISTINCT FROM 'on' THEN
        PERFORM set_config(asked, 'on', true);
        -- The application may have made all constraints immediate.
        SET CONSTRAINTS @schema@.at_commit DEFERRED;
        INSERT INTO @schema@.wake_ups VALUES (payload) RETURNING ctid INTO place;
        DELETE FROM @schema@.wake_ups WHERE ctid = place;
    END IF;
END $$;

-- These stay as they are, but for how they notify.
DO $$
DECLARE
    notifier regproc;
    guard text;
BEGIN
    FOR notifier, guard IN VALUES ('@schema@.wake_movers', 'notify_at_commit'), ('@schema@.heartbeat', 'notify'),
                                  ('@schema@.resolve_dead', 'notify') LOOP
        EXECUTE pg_catalog.regexp_replace(pg_catalog.pg_get_functiondef(notifier), 'pg_catalog\.pg_notify\(''\w+'', ',
                                          '@schema@.' || guard || '(', 'g');
    END LOOP;
END $$;
