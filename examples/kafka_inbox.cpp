// Consumes a Kafka topic with plain librdkafka. The inbox makes each message take effect once, however often it comes.
//
//   kafka_inbox TOPIC COUNT    with OUTBOX_POSTGRES_URL and OUTBOX_KAFKA_BROKERS set; stops after COUNT records

#include "setting.hpp"

#include <outbox/postgres.hpp>

#include <librdkafka/rdkafka.h>
#include <pqxx/pqxx>

#include <iostream>

namespace {

using Consumer = std::unique_ptr<rd_kafka_t, decltype(&rd_kafka_destroy)>;

Consumer subscribe(const std::string& brokers, const char* topic) {
    auto* config = rd_kafka_conf_new();
    for (const auto& [name, value] : {std::pair{"bootstrap.servers", brokers.c_str()},
                                      {"group.id", "shipping"},
                                      {"auto.offset.reset", "earliest"},
                                      {"enable.auto.offset.store", "false"}}) {
        rd_kafka_conf_set(config, name, value, nullptr, 0);
    }
    Consumer consumer{rd_kafka_new(RD_KAFKA_CONSUMER, config, nullptr, 0), rd_kafka_destroy};
    if (!consumer) throw std::runtime_error{"no consumer"};
    rd_kafka_poll_set_consumer(consumer.get());
    auto* topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, topic, RD_KAFKA_PARTITION_UA);
    rd_kafka_subscribe(consumer.get(), topics);
    rd_kafka_topic_partition_list_destroy(topics);
    return consumer;
}

std::string id_of(const rd_kafka_message_t& record) {
    rd_kafka_headers_t* headers = nullptr;
    const void* value = nullptr;
    std::size_t size = 0;
    if (rd_kafka_message_headers(&record, &headers) != 0 ||
        rd_kafka_header_get_last(headers, "id", &value, &size) != 0) {
        throw std::runtime_error{"a record has no id"};
    }
    return {static_cast<const char*>(value), size};
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 3) throw std::runtime_error{"usage: kafka_inbox TOPIC COUNT"};
    const outbox::PostgresOptions postgres{.url = setting("OUTBOX_POSTGRES_URL")};
    outbox::PostgresBackend{postgres}.prepare({});
    pqxx::connection connection{postgres.url};
    pqxx::nontransaction{connection}.exec("CREATE TABLE IF NOT EXISTS shipments (body text)");

    const outbox::PostgresInbox inbox{postgres};
    const auto consumer = subscribe(setting("OUTBOX_KAFKA_BROKERS"), argv[1]);
    for (int left = std::stoi(argv[2]); left > 0;) {
        const std::unique_ptr<rd_kafka_message_t, decltype(&rd_kafka_message_destroy)> record{
            rd_kafka_consumer_poll(consumer.get(), -1), rd_kafka_message_destroy};
        if (!record || record->err != 0) continue;
        const std::string body{static_cast<const char*>(record->payload), record->len};

        const bool first = inbox.handle("shipping", id_of(*record), [&](pqxx::dbtransaction& tx) {
            tx.exec("INSERT INTO shipments VALUES ($1)", pqxx::params{body});
        });
        rd_kafka_error_destroy(rd_kafka_offset_store_message(record.get()));  // only after the commit

        std::cout << (first ? "shipped " : "skipped ") << body << '\n';
        --left;
    }
    rd_kafka_consumer_close(consumer.get());
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
