-- The longest retentions that any instance has set, in microseconds, or NULL where none has. These are not columns of
-- `state`, since adding a column waits for every reader of the table, such as a backup.
CREATE TABLE @schema@.retentions (
    only_row     boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    log          bigint,
    inbox        bigint,
    dead_letters bigint
);
