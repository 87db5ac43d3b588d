#include "kafka_fixture.hpp"

#include <csignal>

#include <catch2/catch_get_random_seed.hpp>

#include <random>

#include <regex>

using namespace support;

TEST_CASE("examples: the libpq writer enqueues without libpqxx") {
    PostgresStore store;
    const auto id = run({"libpq_writer", store.options.url, store.options.schema});
    run({"libpq_writer", store.options.url, store.options.schema});
    CHECK(retained(*store.connect()) == Strings{"placed", "paid", "shipped", "placed", "shipped"});
    CHECK(store.sql("SELECT id FROM @.log ORDER BY position") + '\n' == id);
    CHECK_THAT(run({"sh", "-c", "ldd \"$(command -v libpq_writer)\""}),
               ContainsSubstring("libpq.") && !ContainsSubstring("pqxx"));
}

TEST_CASE("examples: a Redis-only service links no PostgreSQL library") {
    CHECK_THAT(run({"sh", "-c", "ldd \"$(command -v redis_order_service)\""}),
               ContainsSubstring("hiredis") && !ContainsSubstring("libpq"));
}

TEST_CASE("examples: three subscribers, killed at random while 100,000 transfers flow, leave every balance exact",
          "[slow]") {
    const Database database;
    // A crash of the server is not at issue here, and each transfer would wait for the disk.
    const Environment environment{{"OUTBOX_POSTGRES_URL", database.url}, {"PGOPTIONS", "-c synchronous_commit=off"}};
    std::array<std::unique_ptr<Process>, 3> consumers;
    for (auto& consumer : consumers) {
        consumer = std::make_unique<Process>(Strings{"subscriber", &consumer == consumers.data() ? "100000" : "0"},
                                             environment, std::nullopt);
        REQUIRE(says(*consumer, "Consuming"));
    }
    const auto handled = [&] { return std::stoi(database("SELECT count(*) FROM @.inbox")); };
    std::mt19937 random{Catch::getSeed()};
    for (int kills = 0; kills < 8; ++kills) {
        REQUIRE(
            eventually([&] { return std::this_thread::sleep_for(200ms), handled() >= 11'000 * (kills + 1); }, 100s));
        consumers.at(random() % 3) = std::make_unique<Process>(Strings{"subscriber", "0"}, environment, std::nullopt);
    }
    REQUIRE(eventually([&] { return std::this_thread::sleep_for(200ms), handled() == 100'000; }, 100s));
    CHECK(database("SELECT count(*) FROM balances JOIN (SELECT i % 100 AS account, sum(i) AS cents "
                   "FROM generate_series(1, 100000) AS i GROUP BY 1) AS expected USING (account, cents)") == "100");
}

TEST_CASE("examples: a saga that is killed again and again lets each timeout take effect once", "[slow]") {
    const Database database;
    auto saga = std::make_unique<Process>(Strings{"payment_saga", "900"}, database.environment(), std::nullopt);
    REQUIRE(says(*saga, "Waiting for deadlines"));
    const auto open = [&] { return std::stoi(database("SELECT count(*) FROM payments WHERE state = 'open'")); };
    for (const int left : {500, 250, 50}) {
        REQUIRE(eventually([&] { return open() <= left; }));
        saga->signal(SIGKILL);
        saga = std::make_unique<Process>(Strings{"payment_saga", "0"}, database.environment(), std::nullopt);
    }
    REQUIRE(eventually([&] { return open() == 0; }));
    const auto cancelled = database("SELECT count(*) FROM payments WHERE state = 'cancelled'");
    CHECK(std::stoi(cancelled) >= 600);
    CHECK(database("SELECT count(*) FROM payments WHERE released <> (state = 'cancelled')::int") == "0");
    CHECK(database("SELECT count(*) FROM payments WHERE state = 'paid'") != "0");
    CHECK(database("SELECT count(*) FROM @.log WHERE topic = 'orders'") == cancelled);
}

TEST_CASE("examples: the stream consumer sets one poison message aside") {
    CHECK_THAT(run({"streams", unique_name()}),
               ContainsSubstring("tea costs 250\ntea costs 275\npoison: the payload is not JSON"));
}

TEST_CASE("examples: orders and payments settle each order once through Kafka, though payments is killed", "[slow]") {
    const Database orders;
    const Database payments;
    for (const auto* topic : {"purchases", "payments"}) KafkaAdmin{}.create_topic({}, 3, topic);
    const Process seller{{"orders", "30"}, orders.environment(), std::nullopt};
    REQUIRE(says(seller, "All orders are placed"));
    const auto count = [&](const std::string& state) {
        return orders("SELECT count(*) FROM purchases WHERE state = '" + state + "'");
    };
    auto cashier = std::make_unique<Process>(Strings{"payments"}, payments.environment(), std::nullopt);
    REQUIRE(eventually([&] { return count("Paid") == "20"; }, 60s));
    cashier = std::make_unique<Process>(Strings{"payments"}, payments.environment(), std::nullopt);
    CHECK(eventually([&] { return count("Expired") == "10"; }, 60s));
    CHECK(payments("SELECT count(*) FROM @.log WHERE topic = 'payments'") == "30");
}

TEST_CASE("examples: a service configured by a file sends a traced CloudEvent, and has metrics") {
    const Database database;
    KafkaAdmin{}.create_topic({}, 12, "shop.orders");
    CHECK_THAT(run({"configured", OUTBOX_SOURCE_DIR "/examples/outbox.json"}, database.environment()),
               ContainsSubstring("outbox_delivered_total{route=\"kafka\"} 1"));
    TopicReader reader{"shop.orders"};
    REQUIRE(reader.reaches(1));
    const auto& headers = reader.records().front().headers;
    CHECK(headers.back().first == "traceparent");
    CHECK(headers.at(1).first == "ce_specversion");
}

TEST_CASE("examples: a unit test needs no server and no waiting") {
    CHECK_THAT(run({"unit_test"}), ContainsSubstring("cancelled"));
}

TEST_CASE("examples: every C++ block in the manual is part of an example") {
    const std::filesystem::path root{OUTBOX_SOURCE_DIR};
    const auto unindented = [](const std::string& text) { return std::regex_replace(text, std::regex{"\n +"}, "\n"); };
    std::string examples;
    for (const auto& file : std::filesystem::directory_iterator{root / "examples"})
        examples += unindented(read_file(file));
    std::vector pages{root / "README.md"};
    for (const auto& file : std::filesystem::directory_iterator{root / "docs"}) pages.push_back(file);
    int blocks = 0;
    for (const auto& page : pages) {
        const auto text = unindented(read_file(page));
        for (auto at = text.find("```cpp\n"); at != std::string::npos; at = text.find("```cpp\n", at + 1), ++blocks) {
            const auto block = text.substr(at + 7, text.find("```", at + 7) - at - 7);
            CAPTURE(page, block);
            CHECK(examples.find(block) != std::string::npos);
        }
    }
    CHECK(blocks > 0);
}
