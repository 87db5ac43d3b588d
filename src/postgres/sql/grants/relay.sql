GRANT INSERT, DELETE ON @schema@.log, @schema@.inbox, @schema@.history TO @role@;
GRANT UPDATE ON @schema@.scheduled TO @role@;
GRANT INSERT, UPDATE, DELETE ON @schema@.bookmarks, @schema@.received, @schema@.received_batches TO @role@;
GRANT UPDATE (inbox_horizon, oldest_release) ON @schema@.state TO @role@;
GRANT USAGE ON SEQUENCE @schema@.positions TO @role@;
GRANT UPDATE, DELETE ON @schema@.dedup TO @role@;
GRANT INSERT, UPDATE, DELETE ON @schema@.candidates TO @role@;
GRANT UPDATE ON SEQUENCE @schema@.wake, @schema@.moving TO @role@;
