-- Asks writers to notify for $1 milliseconds. Writers read the flag only when their last check has
-- expired, so this expires the check too.
SELECT setval('@schema@.wake', (date_part('epoch', clock_timestamp()) * 1000)::bigint + $1),
       setval('@schema@.checked_until', 0)
