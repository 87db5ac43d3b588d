SELECT * FROM @schema@.held WHERE reader = $4 AND position > $5 AND due_at IS NULL ORDER BY position
