SELECT * FROM @schema@.held WHERE reader = $4 AND (lane, position) > ($5, $6) ORDER BY lane, position
