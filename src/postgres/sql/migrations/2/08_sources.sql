-- How far each partition of a source has been copied into the log. An empty place is none.
CREATE TABLE @schema@.bookmarks (
    source    text COLLATE "C",
    partition text COLLATE "C",
    place     text NOT NULL,
    PRIMARY KEY (source, partition)
);

-- The fingerprints of received records. Their expiry is kept for a whole batch, which saves an index entry for each.
CREATE TABLE @schema@.received (fingerprint uuid PRIMARY KEY);
CREATE TABLE @schema@.received_batches (
    id           uuid PRIMARY KEY DEFAULT pg_catalog.gen_random_uuid(),
    expires_at   timestamptz NOT NULL,
    size         integer NOT NULL,
    fingerprints uuid[] NOT NULL
);
ALTER TABLE @schema@.received_batches ALTER fingerprints SET STORAGE EXTERNAL;
CREATE INDEX received_expiry ON @schema@.received_batches (expires_at);

-- Returns how many records it appended, or -1 if a bookmark is not where the batch starts. The locks on the bookmarks
-- come before the positions, so a partition's records are in the log in order. `lifetime` is in microseconds.
CREATE FUNCTION @schema@.append_received(
    of_source text, partitions text[], old_places text[], new_places text[],
    ids uuid[], topics text[], keys bytea[], payloads bytea[], all_headers bytea[], fingerprints uuid[], lifetime bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    fresh uuid[] := array_remove(fingerprints, NULL);
    has_repeats boolean := false;
    issued bigint;
    taken bigint;
BEGIN
    -- Release 0.1 would hand these records to handlers under the wrong topic.
    UPDATE @schema@.state SET oldest_release = '{0,2,0}' WHERE oldest_release < '{0,2,0}' AND cardinality(ids) > 0;

    INSERT INTO @schema@.bookmarks SELECT of_source, unnest(partitions), '' ON CONFLICT DO NOTHING;
    IF cardinality(partitions) > (
        SELECT count(*) FROM unnest(partitions, old_places) AS move (partition, place),
        LATERAL (SELECT FROM @schema@.bookmarks AS stored
                 WHERE source = of_source AND stored.partition = move.partition AND stored.place = move.place
                 FOR UPDATE) AS unmoved) THEN
        RETURN -1;
    END IF;
    INSERT INTO @schema@.bookmarks SELECT of_source, unnest(partitions), unnest(new_places)
    ON CONFLICT (source, partition) DO UPDATE SET place = excluded.place;
    IF cardinality(ids) = 0 THEN
        RETURN 0;
    END IF;

    -- Repeats are rare, and ON CONFLICT would double the cost of every insert.
    BEGIN
        INSERT INTO @schema@.received SELECT unnest(fresh);
    EXCEPTION WHEN unique_violation THEN
        has_repeats := true;
        WITH added AS (INSERT INTO @schema@.received SELECT unnest(fresh) ON CONFLICT DO NOTHING RETURNING fingerprint)
        SELECT array_agg(fingerprint) INTO fresh FROM added;
    END;
    INSERT INTO @schema@.received_batches (expires_at, size, fingerprints)
    SELECT now() + lifetime * interval '1 microsecond', cardinality(fresh), fresh WHERE cardinality(fresh) > 0;

    issued := @schema@.begin_append(true);
    -- In a select list, unnest passes its rows on without storing them first.
    INSERT INTO @schema@.log (id, topic, key, payload, headers)
    SELECT id, topic, key, payload, headers
    FROM (SELECT unnest(ids) AS id, unnest(topics) AS topic, unnest(keys) AS key, unnest(payloads) AS payload,
                 unnest(all_headers) AS headers, unnest(fingerprints) AS fingerprint) AS item
    WHERE NOT has_repeats OR fingerprint IS NULL OR fingerprint IN (SELECT unnest(fresh));
    GET DIAGNOSTICS taken = ROW_COUNT;
    PERFORM @schema@.end_append(issued, taken);
    RETURN taken;
END $$;

-- In microseconds since 1970, or 0. An inbox's role may not read `state`.
CREATE FUNCTION @schema@.inbox_horizon() RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((SELECT (extract(epoch FROM inbox_horizon) * 1000000)::bigint FROM @schema@.state), 0)
$$;
