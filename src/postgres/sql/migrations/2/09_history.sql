-- What operators did, and which messages expired. docs/formats.md has the form of `record`.
CREATE TABLE @schema@.history (
    expired boolean,
    at      timestamptz DEFAULT pg_catalog.clock_timestamp(),
    id      uuid,
    route   bytea,
    record  bytea NOT NULL,
    PRIMARY KEY (expired, at, id, route)
);
CREATE INDEX history_id ON @schema@.history (id, at);

-- Replays or deletes held messages, keeps the record of each that it changed, and counts them.
CREATE FUNCTION @schema@.resolve_held(of_reader bigint, remedy text, lanes bigint[], positions bigint[],
                                      expiries bigint[], ids uuid[], routes bytea[], records bytea[])
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    places tid[];
    chosen bigint[];
BEGIN
    PERFORM FROM @schema@.readers WHERE id = of_reader FOR UPDATE;
    SELECT array_agg(copy.ctid), array_agg(n) INTO places, chosen
    FROM unnest(lanes, positions) WITH ORDINALITY AS wanted (lane, at, n),
    LATERAL (SELECT ctid, due_at FROM @schema@.held
             WHERE reader = of_reader AND lane = wanted.lane AND position = wanted.at OFFSET 0) AS copy
    WHERE copy.due_at IS NULL OR remedy = 'erase';

    IF remedy = 'replay' THEN
        UPDATE @schema@.held SET due_at = now(), attempts = 0 WHERE ctid = ANY (places);
    ELSE
        DELETE FROM @schema@.held WHERE ctid = ANY (places);
    END IF;
    INSERT INTO @schema@.history (expired, id, route, record)
    SELECT expiry = 1, id, route, record
    FROM unnest(expiries, ids, routes, records) WITH ORDINALITY AS given (expiry, id, route, record, n)
    WHERE (n IN (SELECT unnest(chosen))) IS TRUE ON CONFLICT DO NOTHING;
    PERFORM @schema@.index_lanes(of_reader, lanes), @schema@.notify('held');
    RETURN coalesce(cardinality(places), 0);
END $$;
