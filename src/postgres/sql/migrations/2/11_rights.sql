-- Gives existing roles what the files in `grants` now would. Each is recognised by a right that it has.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH acls AS (
            SELECT relname, NULL AS attname, relowner, relacl AS acl FROM pg_catalog.pg_class
            WHERE relnamespace = '@schema@'::regnamespace
            UNION ALL
            SELECT 'state', attname, 0, attacl FROM pg_catalog.pg_attribute WHERE attrelid = '@schema@.state'::regclass
        ), rights AS (
            SELECT relname, attname, privilege_type AS privilege,
                   CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee,
                   CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END AS option
            FROM acls, pg_catalog.aclexplode(acl) WHERE grantee <> relowner
        )
        -- A role that may change or delete what is in the log is no mere writer, and keeps its rights.
        SELECT format('REVOKE INSERT ON @schema@.%1$I FROM %2$s CASCADE; GRANT INSERT (%3$s) ON @schema@.%1$I TO %2$s%4$s',
                      relname, grantee, columns, option)
        FROM rights JOIN (VALUES ('log', 'id, topic, key, payload, headers'), ('inbox', 'handler, id'),
                                 ('scheduled', 'id, due_at, topic, name, key, payload, headers'))
                         AS narrow (relname, columns) USING (relname)
        WHERE privilege = 'INSERT'
              AND grantee NOT IN (SELECT grantee FROM rights WHERE relname = 'log' AND privilege IN ('UPDATE', 'DELETE'))
        UNION ALL
        SELECT format('GRANT %s TO %s%s', granted, grantee, option)
        FROM rights JOIN (VALUES ('SELECT', 'SELECT ON @schema@.retentions, @schema@.removals, @schema@.wake_ups, '
                                            || '@schema@.bookmarks, @schema@.received, @schema@.received_batches, '
                                            || '@schema@.history'),
                                 ('UPDATE', 'INSERT, UPDATE ON @schema@.retentions'),
                                 ('UPDATE', 'INSERT ON @schema@.history'),
                                 ('UPDATE', 'DELETE ON @schema@.log')) AS new (privilege, granted)
                    USING (privilege)
        WHERE relname = 'state' AND coalesce(attname, 'revision') = 'revision'
        UNION ALL
        SELECT format('GRANT %s TO %s%s', granted, grantee, option)
        FROM rights, (VALUES ('INSERT, UPDATE, DELETE ON @schema@.bookmarks, @schema@.received, @schema@.received_batches'),
                             ('UPDATE (oldest_release) ON @schema@.state'),
                             ('DELETE ON @schema@.history')) AS new (granted)
        WHERE relname = 'log' AND privilege = 'DELETE'
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- What is new belongs to the owner of the rest, even if a superuser runs this.
DO $$
DECLARE
    owner regrole := relowner FROM pg_catalog.pg_class WHERE oid = '@schema@.state'::regclass;
    object text;
BEGIN
    FOREACH object IN ARRAY ARRAY[
        'TABLE @schema@.retentions', 'TABLE @schema@.wake_ups', 'SEQUENCE @schema@.passed',
        'FUNCTION @schema@.raise_passed', 'FUNCTION @schema@.notify', 'FUNCTION @schema@.send_wake_up',
        'FUNCTION @schema@.notify_at_commit', 'FUNCTION @schema@.refuse_reset', 'FUNCTION @schema@.begin_append',
        'FUNCTION @schema@.end_append', 'TABLE @schema@.removals', 'FUNCTION @schema@.note_removal',
        'FUNCTION @schema@.last_removal', 'FUNCTION @schema@.keep_state', 'FUNCTION @schema@.replace_state',
        'TABLE @schema@.bookmarks', 'TABLE @schema@.received', 'TABLE @schema@.received_batches',
        'FUNCTION @schema@.append_received', 'FUNCTION @schema@.inbox_horizon', 'TABLE @schema@.history',
        'FUNCTION @schema@.resolve_held', 'FUNCTION @schema@.require_expiry', 'FUNCTION @schema@.expiry_header',
        'FUNCTION @schema@.enqueue', 'FUNCTION @schema@.enqueue_text']
    LOOP
        EXECUTE format('ALTER %s OWNER TO %s', object, owner);
    END LOOP;
END $$;

-- Default privileges may withhold new functions, and those who enqueue or relay today would then fail.
GRANT EXECUTE ON FUNCTION @schema@.raise_passed, @schema@.notify, @schema@.notify_at_commit, @schema@.refuse_reset,
                          @schema@.begin_append, @schema@.end_append, @schema@.last_removal, @schema@.append_received,
                          @schema@.inbox_horizon, @schema@.resolve_held, @schema@.require_expiry,
                          @schema@.expiry_header TO PUBLIC;
