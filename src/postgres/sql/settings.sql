-- Opens each of the backend's transactions. Our tables swing between empty and huge faster than their
-- statistics, so only index plans are allowed. Each setting ends with the transaction, as a pooler needs.
-- A warning is the only sign that a commit did not reach a synchronous standby.
SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
       set_config('enable_sort', 'off', true), set_config('enable_mergejoin', 'off', true),
       set_config('enable_hashjoin', 'off', true), set_config('jit', 'off', true),
       set_config('max_parallel_workers_per_gather', '0', true),
       set_config('plan_cache_mode', 'force_generic_plan', true), set_config('statement_timeout', $1, true),
       set_config('client_min_messages', 'warning', true),
       CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')
            THEN set_config('synchronous_commit', 'on', true) END
