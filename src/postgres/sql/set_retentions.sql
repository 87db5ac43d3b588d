-- $1 and $2 are the revision and timeline that were seen. A retention of -1 is absent.
WITH swapped AS (
    UPDATE @schema@.state SET revision = revision + 1 WHERE revision = $1 AND $2 = @schema@.timeline() RETURNING 1
)
INSERT INTO @schema@.retentions (log, inbox, dead_letters)
SELECT nullif($3, -1), nullif($4, -1), nullif($5, -1) FROM swapped
ON CONFLICT (only_row) DO UPDATE SET log = excluded.log, inbox = excluded.inbox, dead_letters = excluded.dead_letters
