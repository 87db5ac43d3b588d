-- Shuts out release 0.1, which would send a message after it has expired. It waits for nobody: if the row is in use, the
-- next message that expires tries again.
CREATE FUNCTION @schema@.require_expiry() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM @schema@.state WHERE oldest_release < '{0,2,0}') THEN
        BEGIN
            PERFORM FROM @schema@.state FOR UPDATE NOWAIT;
            UPDATE @schema@.state SET oldest_release = '{0,2,0}' WHERE oldest_release < '{0,2,0}';
        EXCEPTION WHEN lock_not_available OR serialization_failure THEN
            NULL;
        END;
    END IF;
END $$;

-- The header that leads those of a message that expires. The limits are those of outbox::Due.
CREATE FUNCTION @schema@.expiry_header(expires_at timestamptz, expires_in interval) RETURNS bytea
LANGUAGE plpgsql AS $$
DECLARE
    value bytea;
BEGIN
    IF expires_at IS NOT NULL AND expires_in IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'outbox: give expires_at or expires_in, not both';
    ELSIF expires_at >= '2200-01-01Z' OR expires_in > interval '100 years' THEN
        RAISE invalid_parameter_value
            USING MESSAGE = 'outbox: expires_at must be before the year 2200, and expires_in at most 100 years';
    END IF;
    PERFORM @schema@.require_expiry();
    value := convert_to(CASE WHEN expires_in IS NULL
                             THEN '@' || (extract(epoch FROM greatest(expires_at, 'epoch')) * 1000000)::bigint
                             ELSE '+' || (extract(epoch FROM greatest(expires_in, '0')) * 1000000)::bigint END, 'UTF8');
    RETURN pg_catalog.int4send(14) || 'outbox.expires'::bytea || pg_catalog.int4send(length(value)) || value;
END $$;

-- Parameters cannot be added to a function, and an overload would make calls ambiguous. The former functions are renamed
-- and not dropped, since a drop would fail the calls that are under way.
ALTER FUNCTION @schema@.enqueue RENAME TO former_enqueue;
ALTER FUNCTION @schema@.enqueue_text RENAME TO former_enqueue_text;

-- For writers in any language. `headers` holds names and values in turn, flat or in pairs. The checks are
-- those of outbox::validate.
CREATE FUNCTION @schema@.enqueue(topic text, key bytea, payload bytea, headers bytea[] = NULL, dedup_key bytea = NULL,
                                 dedup_window interval = '24 hours', lock_key boolean = false, notify boolean = true,
                                 max_message_bytes integer = 1048000,
                                 due_at timestamptz = NULL, delay interval = NULL,
                                 expires_at timestamptz = NULL, expires_in interval = NULL)
RETURNS uuid LANGUAGE plpgsql AS $$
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
    IF expires_at IS NOT NULL OR expires_in IS NOT NULL THEN
        encoded := @schema@.expiry_header(expires_at, expires_in) || encoded;
    END IF;

    -- Version 4 becomes version 7: the time in front, and the version in the seventh byte.
    id := substr(pg_catalog.int8send((date_part('epoch', clock_timestamp()) * 1000)::bigint), 3)
          || set_byte(substr(id, 7), 0, get_byte(id, 6) | 112);
    RETURN @schema@.append_admitted(encode(id, 'hex')::uuid, topic, key, payload, encoded, notify, lock_key, dedup_key,
                                    dedup_window, @schema@.due_time(due_at, delay));
END $$;

-- The same for text, which is stored as UTF-8.
CREATE FUNCTION @schema@.enqueue_text(topic text, key text, payload text, headers text[] = NULL, dedup_key text = NULL,
                                      dedup_window interval = '24 hours', lock_key boolean = false,
                                      notify boolean = true, max_message_bytes integer = 1048000,
                                      due_at timestamptz = NULL, delay interval = NULL,
                                      expires_at timestamptz = NULL, expires_in interval = NULL)
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    parts bytea[];
BEGIN
    IF headers IS NOT NULL THEN
        parts := ARRAY(SELECT convert_to(part, 'UTF8') FROM unnest(headers) WITH ORDINALITY AS parts (part, n)
                       ORDER BY n);
    END IF;
    RETURN @schema@.enqueue(topic, convert_to(key, 'UTF8'), convert_to(payload, 'UTF8'), parts,
                            convert_to(dedup_key, 'UTF8'), dedup_window, lock_key, notify, max_message_bytes,
                            due_at, delay, expires_at, expires_in);
END $$;

-- Those who could call the former functions, and nobody else, can call the new ones.
DO $$
DECLARE
    name text;
    grantee text;
BEGIN
    FOREACH name IN ARRAY ARRAY['enqueue', 'enqueue_text'] LOOP
        EXECUTE format('REVOKE EXECUTE ON FUNCTION @schema@.%I FROM PUBLIC', name);
        FOR grantee IN
            SELECT CASE WHEN acl.grantee = 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
                   || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
            FROM pg_catalog.pg_proc, pg_catalog.aclexplode(coalesce(proacl, pg_catalog.acldefault('f', proowner))) AS acl
            WHERE pronamespace = '@schema@'::regnamespace AND proname = 'former_' || name
        LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION @schema@.%I TO %s', name, grantee);
        END LOOP;
    END LOOP;
END $$;
