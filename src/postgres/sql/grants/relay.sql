GRANT DELETE ON @schema@.log TO @role@;
GRANT UPDATE, DELETE ON @schema@.dedup TO @role@;
GRANT INSERT, UPDATE, DELETE ON @schema@.candidates TO @role@;
GRANT UPDATE ON SEQUENCE @schema@.wake TO @role@;
