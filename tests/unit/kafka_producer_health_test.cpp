#include "kafka/producer_health.hpp"

#include <catch2/catch_test_macros.hpp>

using outbox::kafka::ProducerHealth;
using outbox::kafka::ProducerState;

TEST_CASE("producer health: a record's failure explains the producer's, whichever is noted first") {
    ProducerHealth health;
    SECTION("the record first") {
        health.note_record_or_topic_failure();
        CHECK(health.state() == ProducerState::degraded);
        CHECK_FALSE(health.must_be_replaced());
        health.note_producer_failure("fatal");
    }
    SECTION("the producer first") {
        health.note_producer_failure("fatal");
        CHECK(health.state() == ProducerState::failed_unexplained);
        health.note_record_or_topic_failure();
    }
    CHECK(health.state() == ProducerState::failed);
    CHECK(health.must_be_replaced());
}

TEST_CASE("producer health: the first reason is kept, unless the cluster is unreachable") {
    ProducerHealth health;
    health.note_producer_failure("first");
    health.note_producer_failure("second");
    CHECK(health.reason() == "first");
    health.note_unreachable("down");
    health.note_record_or_topic_failure();
    health.note_producer_failure("third");
    CHECK(health.state() == ProducerState::unreachable);
    health.reset();
    CHECK(health.state() == ProducerState::healthy);
    CHECK(health.reason() == "down");
}
