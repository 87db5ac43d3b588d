#pragma once

#include "plain_postgres.hpp"
#include "support/postgres.hpp"
#include "support/server.hpp"
#include "workload.hpp"

#include <outbox/testing/eventually.hpp>

#include <csignal>
#include <fstream>

namespace bench {

/// The real Debezium in Kafka Connect: its PostgreSQL connector with the outbox router, on an insert-only table.
class Debezium {
public:
    enum class Tuning : std::uint8_t { throughput, latency };

    explicit Debezium(Tuning tuning) {
        store_.sql(
            "CREATE SCHEMA @; CREATE TABLE @.messages (id uuid NOT NULL, topic text NOT NULL, key text, payload bytea);"
            "CREATE PUBLICATION " +
            name_ + " FOR TABLE @.messages");
        const bool bulk = tuning == Tuning::throughput;
        const auto files = support::variable("OUTBOX_SERVERS") + '/' + name_;
        std::ofstream{files + ".worker"}
            << "bootstrap.servers=" << support::brokers() << "\noffset.storage.file.filename=" << files << R"(.offsets
listeners=http://127.0.0.1:0
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.converters.ByteArrayConverter
offset.flush.interval.ms=5000
producer.acks=all
producer.enable.idempotence=true
producer.max.in.flight.requests.per.connection=5
)"
            << (bulk ? "producer.linger.ms=50\nproducer.batch.size=1000000\nproducer.buffer.memory=134217728\n"
                     : "producer.linger.ms=0\n");
        std::ofstream{files + ".connector"} << "name=" << name_ << "\ntopic.prefix=" << name_ << "\nslot.name=" << name_
                                            << "\npublication.name=" << name_ << "\ntable.include.list=" << table()
                                            << "\ndatabase.port=" << support::Server::shared("postgres").port() << R"(
connector.class=io.debezium.connector.postgresql.PostgresConnector
database.hostname=127.0.0.1
database.user=postgres
database.dbname=postgres
database.sslmode=disable
plugin.name=pgoutput
snapshot.mode=no_data
publication.autocreate.mode=disabled
tombstones.on.delete=false
extended.headers.enabled=false
transforms=outbox
transforms.outbox.type=io.debezium.transforms.outbox.EventRouter
transforms.outbox.table.field.event.key=key
transforms.outbox.route.by.field=topic
transforms.outbox.route.topic.replacement=${routedByValue}
)" << (bulk ? "max.batch.size=8192\nmax.queue.size=32768\npoll.interval.ms=10\n" : "poll.interval.ms=1\n");
        connect_.emplace(std::vector<std::string>{
            "java", "-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp",
            support::variable("OUTBOX_DEBEZIUM_JARS") + "/*", "org.apache.kafka.connect.cli.ConnectStandalone",
            files + ".worker", files + ".connector"});
        const auto streaming = [&] {
            if (!connect_->running()) throw std::runtime_error{"Debezium ended: " + connect_->output()};
            return store_.sql(
                       "SELECT count(*) FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid WHERE "
                       "state = 'streaming' AND slot_name = '" +
                       name_ + "'") == "1";
        };
        if (!outbox::testing::eventually(streaming, std::chrono::minutes{2}))
            throw std::runtime_error{"Debezium did not start: " + connect_->output()};
    }

    Debezium(const Debezium&) = delete;
    Debezium& operator=(const Debezium&) = delete;

    ~Debezium() {
        connect_.reset();
        support::best_effort([this] {
            outbox::testing::eventually([&] {
                return store_.sql(
                           "SELECT count(pg_drop_replication_slot(slot_name)) FROM pg_replication_slots WHERE NOT "
                           "active") == "1";
            });
        });
    }

    [[nodiscard]] std::string table() const { return store_.options.schema + ".messages"; }

    /// Frozen, it takes no processor time from the other sides, and keeps its compiled code.
    void freeze() { connect_->signal(SIGSTOP); }
    void thaw() { connect_->signal(SIGCONT); }

    /// Freezes it and writes a backlog, which also keeps its WAL sender from reading on through the other sides'
    /// writes.
    void fill(const Workload& workload) {
        freeze();
        topic_ = support::unique_name();
        count_ = workload.count;
        store_.sql("TRUNCATE @.messages");
        workload.in_batches(topic_, [&](const auto& batch) { postgres_.copy(table(), batch); });
        store_.sql("CHECKPOINT");
    }

    /// Messages a second.
    double drain() {
        Sink sink{topic_};
        thaw();
        sink.await(count_);
        return sink.check(count_);
    }

    [[nodiscard]] double peak_megabytes() const { return static_cast<double>(connect_->peak_memory()) / 1e6; }

private:
    support::PostgresStore store_{support::variable("OUTBOX_POSTGRES_URL"), false};
    std::string name_ = store_.options.schema;
    PlainPostgres postgres_;
    std::optional<support::Process> connect_;
    std::string topic_;
    std::size_t count_ = 0;
};

}  // namespace bench
