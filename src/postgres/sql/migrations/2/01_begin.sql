-- This migration runs under load. Writers and backups only read the two tables that it locks, so they never wait for it.
-- Relays do, and take their locks in the same order. The timeout is under the server's default deadlock_timeout, so that
-- it is the migration that gives way.
DO $$ BEGIN
    SET LOCAL lock_timeout = '500ms';
    LOCK @schema@.state, @schema@.readers IN EXCLUSIVE MODE;
END $$;
