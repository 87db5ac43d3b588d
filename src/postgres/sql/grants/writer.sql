GRANT USAGE ON SCHEMA @schema@ TO @role@;
GRANT INSERT ON @schema@.log TO @role@;
GRANT SELECT, INSERT, UPDATE ON @schema@.dedup TO @role@;
GRANT SELECT (high_water) ON @schema@.readers TO @role@;
GRANT USAGE ON SEQUENCE @schema@.positions TO @role@;
GRANT SELECT ON SEQUENCE @schema@.wake TO @role@;
