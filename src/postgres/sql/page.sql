-- Cuts the rows of another statement to a budget: $1 rows, $2 bytes, and bodies if $3.
-- Measuring a value does not fetch it, so rows past the budget cost little.
SELECT position, id, enqueued_at, topic, key,
       CASE WHEN $3 THEN payload END, CASE WHEN $3 THEN headers END @columns@
FROM (SELECT *, sum(coalesce(length(key), 0) + CASE WHEN $3 THEN coalesce(length(payload), 0) + length(headers) ELSE 0 END)
                OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
      FROM (@rows@ LIMIT $1) AS candidates) AS measured
WHERE coalesce(bytes_before, 0) < $2
