GRANT USAGE ON SCHEMA @schema@ TO @role@;
GRANT SELECT ON ALL TABLES IN SCHEMA @schema@ TO @role@;
GRANT SELECT ON ALL SEQUENCES IN SCHEMA @schema@ TO @role@;
GRANT UPDATE (revision) ON @schema@.state TO @role@;
GRANT INSERT, UPDATE ON @schema@.retentions TO @role@;
GRANT INSERT, UPDATE, DELETE ON @schema@.readers, @schema@.held, @schema@.lanes TO @role@;
GRANT UPDATE ON SEQUENCE @schema@.barrier, @schema@.checked_until TO @role@;
GRANT EXECUTE ON FUNCTION @schema@.repair_sequence TO @role@;
GRANT DELETE ON @schema@.scheduled TO @role@;
