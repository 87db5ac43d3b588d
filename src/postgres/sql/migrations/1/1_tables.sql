DO $$ BEGIN
    -- CREATE SCHEMA IF NOT EXISTS would need the right to create one even where it exists.
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = '@name@') THEN
        CREATE SCHEMA @schema@;
    END IF;
END $$;

CREATE TABLE @schema@.state (
    only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    version        integer NOT NULL,
    -- Major, minor and patch of the oldest release that may run on this schema.
    oldest_release integer[] NOT NULL,
    -- Rises when readers are added, removed or amended. The purger holds this row's lock while it deletes.
    revision       bigint NOT NULL DEFAULT 0,
    -- The time of the latest inbox entry that has expired.
    inbox_horizon  timestamptz
);

-- CACHE 1 makes positions rise in the order that they are taken, across sessions.
CREATE SEQUENCE @schema@.positions MINVALUE 0 CACHE 1;
-- Until when, in milliseconds since 1970, a relay wants writers to notify. A sequence, because its
-- value is not transactional.
CREATE SEQUENCE @schema@.wake MINVALUE 0;
-- Where `positions` stood when a writer last found it in order, and until when, in microseconds since 1970,
-- others may rely on that.
CREATE SEQUENCE @schema@.checked_position MINVALUE 0;
CREATE SEQUENCE @schema@.checked_until MINVALUE 0;
-- Set only to make a transaction write WAL. Its value means nothing.
CREATE SEQUENCE @schema@.barrier;
DO $$ BEGIN PERFORM pg_catalog.setval('@schema@.positions', 0); END $$;

CREATE TABLE @schema@.log (
    position    bigint PRIMARY KEY DEFAULT pg_catalog.nextval('@schema@.positions'),
    id          uuid NOT NULL,
    enqueued_at timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    topic       varchar(249) COLLATE "C" NOT NULL,
    key         bytea,
    payload     bytea,
    headers     bytea NOT NULL DEFAULT ''
);

CREATE TABLE @schema@.dedup (
    topic      text COLLATE "C",
    key        bytea,
    id         uuid NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (topic, key)
);
CREATE INDEX dedup_expiry ON @schema@.dedup (expires_at);

-- A reader's definition, checkpoint and lease. Whoever changes its held set locks this row first.
CREATE TABLE @schema@.readers (
    id         bigint PRIMARY KEY,
    route      text COLLATE "C" NOT NULL,
    generation integer NOT NULL,
    partition  integer NOT NULL,
    partitions integer NOT NULL,
    kind       text NOT NULL,
    patterns   text[] NOT NULL,
    excluded   text[] NOT NULL,
    high_water bigint NOT NULL,
    open       bytea NOT NULL,
    parked     bytea NOT NULL DEFAULT '',
    intent     bytea NOT NULL DEFAULT '',
    owner      text,
    expires_at timestamptz NOT NULL DEFAULT '-infinity',
    epoch      bigint NOT NULL DEFAULT 0,
    serial     bigint NOT NULL DEFAULT 0,
    paused     boolean NOT NULL DEFAULT false,
    -- Why its owner says that messages are not flowing.
    trouble    text
);
-- Writers ask for the highest, and an old snapshot keeps every version of these rows.
CREATE INDEX readers_high_water ON @schema@.readers (high_water);

CREATE TABLE @schema@.candidates (
    owner      text PRIMARY KEY,
    readers    bigint[] NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE @schema@.held (
    reader          bigint,
    lane            bigint,
    position        bigint,
    id              uuid NOT NULL,
    enqueued_at     timestamptz NOT NULL,
    -- NULL if dead.
    due_at          timestamptz,
    first_failed_at timestamptz,
    last_failed_at  timestamptz,
    attempts        integer NOT NULL,
    reason          text NOT NULL,
    topic           text COLLATE "C" NOT NULL,
    key             bytea,
    payload         bytea,
    headers         bytea NOT NULL,
    PRIMARY KEY (reader, lane, position)
);
CREATE INDEX held_dead ON @schema@.held (reader, position) WHERE due_at IS NULL;

-- When the head of each held lane is due, or infinity if it is dead. Derived from `held` by index_lanes.
CREATE TABLE @schema@.lanes (
    reader bigint,
    lane   bigint,
    due_at timestamptz NOT NULL,
    topic  text COLLATE "C" NOT NULL,
    PRIMARY KEY (reader, lane)
);
-- The predicate is always true. It keeps look-ups by lane, planned while the table was empty, off this index.
CREATE INDEX lanes_due ON @schema@.lanes (reader, topic, due_at) WHERE length(topic) >= 0;

-- The order of scheduling, which settles ties.
CREATE SEQUENCE @schema@.turns;
-- Until when, in milliseconds since 1970, movers look so often that writers need not notify them.
CREATE SEQUENCE @schema@.moving MINVALUE 0;

CREATE TABLE @schema@.scheduled (
    id      uuid PRIMARY KEY,
    due_at  timestamptz NOT NULL,
    turn    bigint NOT NULL DEFAULT pg_catalog.nextval('@schema@.turns'),
    topic   varchar(249) COLLATE "C" NOT NULL,
    -- Set for a deadline.
    name    text COLLATE "C",
    key     bytea,
    payload bytea,
    headers bytea NOT NULL
);
CREATE INDEX scheduled_due ON @schema@.scheduled (due_at, turn);
CREATE INDEX scheduled_name ON @schema@.scheduled (name, topic, key) WHERE name IS NOT NULL;

CREATE TABLE @schema@.inbox (
    handled_at timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    handler    text COLLATE "C",
    id         bytea,
    PRIMARY KEY (handler, id)
);
CREATE INDEX inbox_expiry ON @schema@.inbox (handled_at);
