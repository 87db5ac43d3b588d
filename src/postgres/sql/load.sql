UPDATE @schema@.readers SET serial = serial + 1 WHERE id = $1 AND epoch = $2 AND $3 = @schema@.timeline()
RETURNING serial, high_water, open, parked, intent
