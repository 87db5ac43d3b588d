#pragma once

#include "plain_postgres.hpp"
#include "plain_producer.hpp"
#include "support/postgres.hpp"
#include "tally.hpp"
#include "workload.hpp"

#include <poll.h>

#include <algorithm>
#include <functional>
#include <stop_token>
#include <string>

namespace bench {

/// The usual design: a status column, `SKIP LOCKED` and a batched `UPDATE`, 1,000 rows at a time.
class StatusTable {
public:
    using Deliver = std::function<void(const PlainPostgres::Result&)>;

    /// With `timed`, a row is taken only once its time has come.
    explicit StatusTable(bool timed = false) {
        const std::string order = timed ? "created_at, n" : "n";
        store_.sql(R"(
            CREATE SCHEMA @;
            CREATE TABLE @.messages (n bigserial PRIMARY KEY, id uuid NOT NULL, created_at timestamptz NOT NULL DEFAULT now(),
                                     sent boolean NOT NULL DEFAULT false, topic text NOT NULL, key bytea, payload bytea);
            CREATE INDEX ON @.messages ()" +
                   order + ") WHERE NOT sent");
        postgres_.prepare("take", "SELECT n, id, key, payload FROM " + table() + " WHERE NOT sent" +
                                      (timed ? " AND created_at <= now()" : "") + " ORDER BY " + order +
                                      " LIMIT 1000 FOR UPDATE SKIP LOCKED");
        postgres_.prepare("mark", "UPDATE " + table() + " SET sent = true WHERE n = ANY ($1::bigint[])");
    }

    [[nodiscard]] std::string table() const { return store_.options.schema + ".messages"; }
    [[nodiscard]] support::PostgresStore& store() { return store_; }

    void fill(const Workload& workload, const std::string& topic) {
        workload.in_batches(topic, [&](const auto& batch) { postgres_.copy(table(), batch); });
        store_.sql("VACUUM ANALYZE @.messages");
        store_.sql("CHECKPOINT");
    }

    void notify_on_insert() {
        store_.sql(R"(
            CREATE FUNCTION @.notify() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN PERFORM pg_notify('messages', ''); RETURN NULL; END $$;
            CREATE TRIGGER notify AFTER INSERT ON @.messages FOR EACH ROW EXECUTE FUNCTION @.notify())");
        postgres_.run("LISTEN messages");
    }

    /// Until no row is pending.
    void drain(const Deliver& deliver) {
        for (bool more = true; more;) {
            postgres_.run("BEGIN");
            const auto rows = postgres_.run_prepared("take");
            std::string numbers;
            for (int row = 0; row < PQntuples(rows.get()); ++row) {
                const auto number =
                    outbox::util::ByteReader{PlainPostgres::field(rows, row, 0)}.big_endian<std::int64_t>();
                numbers += (row == 0 ? "" : ",") + std::to_string(number);
            }
            more = !numbers.empty();
            if (more) {
                deliver(rows);
                postgres_.run_prepared("mark", ('{' + numbers + '}').c_str());
            }
            postgres_.run("COMMIT");
        }
    }

    /// Drains after each notification, and once more when stopped.
    void follow(const Deliver& deliver, const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            drain(deliver);
            pollfd socket{PQsocket(postgres_.get()), POLLIN, 0};
            if (!take_notifications()) poll(&socket, 1, 100);
        }
        drain(deliver);
    }

    static Deliver to(Tally& tally) {
        return [&tally](const PlainPostgres::Result& rows) {
            for (int row = 0; row < PQntuples(rows.get()); ++row)
                tally.take(PlainPostgres::field(rows, row, 2), PlainPostgres::field(rows, row, 3));
        };
    }

    static Deliver to(PlainProducer& producer) {
        return [&producer](const PlainPostgres::Result& rows) {
            for (int row = 0; row < PQntuples(rows.get()); ++row) {
                outbox::Uuid id;
                std::ranges::copy(PlainPostgres::field(rows, row, 1), id.bytes.begin());
                const auto text = id.characters();
                producer.send({text.data(), text.size()}, PlainPostgres::field(rows, row, 2),
                              PlainPostgres::field(rows, row, 3));
            }
            producer.flush();
        };
    }

private:
    bool take_notifications() {
        PQconsumeInput(postgres_.get());
        bool any = false;
        for (PGnotify* one = nullptr; (one = PQnotifies(postgres_.get())) != nullptr; any = true) PQfreemem(one);
        return any;
    }

    support::PostgresStore store_{support::variable("OUTBOX_POSTGRES_URL"), false};
    PlainPostgres postgres_;
};

}  // namespace bench
