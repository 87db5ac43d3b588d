-- Some hosted servers refuse the functions that read the WAL's position. Nothing below depends on them.

-- `timeline` changes on a restart (which may be from a backup), on a promotion (since a standby has a start time of its
-- own), and when a table is made again or truncated. It fails on a standby.
--
-- If relays are running, an offset makes it go on from its former value. Otherwise they would take this migration for a
-- failover, and send again what is in flight.
DO $$
DECLARE
    definition text := $definition$
CREATE OR REPLACE FUNCTION @schema@.timeline() RETURNS bigint LANGUAGE plpgsql AS $body$
BEGIN
    IF pg_catalog.pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'outbox: this server is a standby; connect to the primary';
    END IF;
    RETURN pg_catalog.hash_array_extended(
        ARRAY[(pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time()) * 1000000)::bigint,
              pg_catalog.pg_relation_filenode('@schema@.log')::bigint,
              pg_catalog.pg_relation_filenode('@schema@.readers')::bigint,
              pg_catalog.pg_relation_filenode('@schema@.held')::bigint], 0) # %L::bigint;
END $body$
$definition$;
    former bigint;
BEGIN
    BEGIN
        IF EXISTS (SELECT FROM @schema@.readers WHERE expires_at > now()) THEN
            former := @schema@.timeline();
        END IF;
    EXCEPTION WHEN OTHERS THEN
        former := NULL;
    END;
    EXECUTE format(definition, 0);
    IF former IS NOT NULL THEN
        EXECUTE format(definition, former # @schema@.timeline());
    END IF;
END $$;

-- Returns 0. Once this transaction has committed, all that it could see is durable, even what writers committed
-- asynchronously. That takes a real WAL write, which is left out only if the server says that all is flushed.
CREATE OR REPLACE FUNCTION @schema@.make_durable() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    BEGIN
        IF pg_catalog.current_setting('synchronous_standby_names') = ''
           AND pg_catalog.pg_current_wal_insert_lsn() <= pg_catalog.pg_current_wal_flush_lsn() THEN
            RETURN 0;
        END IF;
    EXCEPTION WHEN OTHERS THEN
        NULL;
    END;
    RETURN pg_catalog.setval('@schema@.barrier', 1) - 1;
END $$;
