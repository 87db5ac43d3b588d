-- Asks writers to notify for $1 milliseconds. They look at that only when their last check has run out.
SELECT setval('@schema@.wake', (date_part('epoch', clock_timestamp()) * 1000)::bigint + $1),
       setval('@schema@.checked_until', 0)
