// Errors that a real broker cannot be made to give, injected with librdkafka's mock cluster.

#include "kafka_fixture.hpp"

#include <librdkafka/rdkafka_mock.h>

#include <set>

using namespace support;

namespace {

struct MockedFixture {
    MockedFixture() { rd_kafka_mock_topic_create(cluster.get(), "t", 12, 1); }

    /// The mock does not give a topic's policy, so by default its topics are fenced.
    [[nodiscard]] std::shared_ptr<KafkaPublisher> publisher(KafkaSettings settings = {}) const {
        return std::make_shared<KafkaPublisher>(
            KafkaOptions{.brokers = servers, .settings = std::move(settings), .fencing = fencing});
    }

    KafkaFencing fencing = GENERATE(KafkaFencing::off, KafkaFencing::compacted);
    std::unique_ptr<Store> store = each_real_store();
    KafkaHandle host = kafka_client(RD_KAFKA_PRODUCER, {{"bootstrap.servers", ""}});
    std::unique_ptr<rd_kafka_mock_cluster_t, decltype(&rd_kafka_mock_cluster_destroy)> cluster{
        rd_kafka_mock_cluster_new(host.get(), 1), rd_kafka_mock_cluster_destroy};
    std::string servers = rd_kafka_mock_cluster_bootstraps(cluster.get());
};

}  // namespace

TEST_CASE_METHOD(MockedFixture, "kafka (mock): after a fatal producer error the rest is resent with the same ids") {
    constexpr std::int16_t produce = 0;
    constexpr auto fine = RD_KAFKA_RESP_ERR_NO_ERROR;
    const std::array errors{fine, fine, fine, RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED};
    rd_kafka_mock_push_request_errors_array(cluster.get(), produce, errors.size(), errors.data());
    std::set<std::string> ids;
    for (const auto& id : store->commit(keyed("t", numbers(0, 2000)))) ids.insert(id.text());
    const Instance app{store->connect(), publisher(), {.max_attempts = 1}};
    TopicReader reader{"t", 12, servers};
    REQUIRE(reader.reaches(ids.size()));
    std::set<std::string> arrived;
    for (const auto& record : reader.records()) arrived.insert(record.id);
    CHECK(arrived == ids);
    CHECK(app.seen->dead == 0);
}

TEST_CASE_METHOD(MockedFixture,
                 "kafka (mock): a new producer's first batch is not taken as written because its second was") {
    rd_kafka_mock_topic_create(cluster.get(), "single", 1, 1);
    constexpr std::int16_t produce = 0;
    const auto error = RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS;
    rd_kafka_mock_push_request_errors_array(cluster.get(), produce, 1, &error);
    store->commit(keyed("single", numbers(0, 3)));
    const Instance app{store->connect(), publisher({{"batch.num.messages", "1"}})};
    CHECK(TopicReader{"single", 1, servers}.reaches(3, 20));
}
