#include "support/fixtures.hpp"

#include <pqxx/connection>
#include <pqxx/nontransaction>
#include <pqxx/transaction>

#include <future>

using namespace support;

namespace {

template <class Transaction>
concept Enqueues = requires(const PostgresWriter writer, Transaction transaction) { writer.enqueue(transaction, {}); };
static_assert(Enqueues<pqxx::work> && !Enqueues<pqxx::nontransaction>);

struct WritingFixture {
    [[nodiscard]] std::vector<Message> stored() const {
        std::vector<Message> all;
        const auto page = store.connect()->read({}, {}, {});
        all.reserve(page.entries.size());
        for (const auto& entry : page.entries) all.push_back(entry.message());
        return all;
    }

    /// The message through `enqueue`, as a program in another language would send it.
    std::string through_sql(const Message& message) {
        const auto bytes = [&](const std::optional<std::string>& value) {
            return (value ? "'\\x" + hex(*value) + "'" : "NULL") + "::bytea";
        };
        Strings headers;
        for (const auto& [name, value] : message.headers) headers.push_back(bytes(name) + ", " + bytes(value));
        return sql(util::cat("SELECT @.enqueue(", sql.connection().quote(message.topic), ", ", bytes(message.key), ", ",
                             bytes(message.payload), ", dedup_key => ", bytes(message.dedup_key), ", headers => ARRAY[",
                             util::join(headers), "]::bytea[])"));
    }

    static std::string hex(const std::string& bytes) {
        std::string text;
        for (const char byte : bytes) util::append_hex(text, static_cast<unsigned char>(byte));
        return text;
    }

    bool blocked() const {
        return eventually([&] {
            return store.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%" +
                             store.options.schema + "%'") != "0";
        });
    }

    mutable PostgresStore store;
    Sql sql = store.session();
    PostgresWriter writer{{.schema = store.options.schema}};
};

}  // namespace

TEST_CASE_METHOD(WritingFixture, "postgres: the SQL functions store what the C++ writer does") {
    auto expected = awkward_messages("t");
    for (const auto& message : expected) {
        const auto id = through_sql(message);
        CHECK(id[14] == '7');
        CHECK(id.substr(0, 6) == Uuid::generate().text().substr(0, 6));
    }
    sql("SELECT @.enqueue_text('NULL', 'k\xc3\xa9', '', headers => ARRAY[['a', 'it''s'], ['a', NULL]])");
    expected.push_back({"NULL", "k\xc3\xa9", "", {{"a", "it's"}, {"a", std::nullopt}}});
    store.commit({expected.back(), expected.back()});
    expected.insert(expected.end(), 2, Message{expected.back()});
    CHECK(stored() == expected);
    CHECK(sql.enqueue("t", "k", "1", "dedup_key => 'd'") ==
          store.commit({{.topic = "t", .dedup_key = "d"}}).at(0).text());
}

TEST_CASE_METHOD(WritingFixture,
                 "postgres: C++ and SQL refuse the same messages, and C++ leaves the transaction usable") {
    const std::vector<std::pair<Message, std::string>> cases{
        {{""}, "a topic must be"},
        {{" "}, "a topic must be"},
        {{".."}, "a topic must be"},
        {{"a'; DROP TABLE x; --"}, "a topic must be"},
        {{"caf\xc3\xa9"}, "a topic must be"},
        {{"line\n"}, "a topic must be"},
        {{std::string(250, 't')}, "a topic must be"},
        {{"outbox.x"}, "are reserved"},
        {{"t", "k", std::string(default_max_message_bytes, 'x')}, "1048001 bytes are over max_message_bytes (1048000)"},
        {{"t", {}, {}, {{"id", "x"}}}, "\"id\" is reserved"},
        {{"t", {}, {}, {{"outbox.x", "x"}}}, "\"outbox.x\" is reserved"},
        {{"t", {}, {}, {{"", "x"}}}, "a header name must not"},
        {{"t", {}, {}, {{std::string{"a\0", 2}, "x"}}}, "a header name must not"},
        {{.topic = "t", .dedup_key = ""}, "a dedup_key must be"},
    };
    for (const auto& [message, why] : cases) CHECK_THROWS_WITH(through_sql(message), ContainsSubstring(why));
    CHECK_THROWS_WITH(sql("SELECT @.enqueue(NULL, NULL, NULL)"), ContainsSubstring("a topic must be"));
    CHECK_THROWS_WITH(sql.enqueue("t", "k", "p", "headers => '{a,b,c}'"), ContainsSubstring("a value after each name"));
    CHECK_THROWS_WITH(sql.enqueue("t", "k", "p", "max_message_bytes => 1"), ContainsSubstring("are over"));

    pqxx::work transaction{sql.connection()};
    for (const auto& [message, why] : cases) {
        CHECK_THROWS_WITH(writer.enqueue(transaction, message), ContainsSubstring(why));
        CHECK_THROWS_AS(writer.enqueue_many(transaction, std::vector<Message>{{"fine"}, message}), InvalidMessage);
    }
    CHECK(writer.enqueue_many(transaction, {}).empty());
    writer.enqueue(transaction, {std::string(249, 't')});
    transaction.commit();
    CHECK(stored().size() == 1);
}

TEST_CASE_METHOD(WritingFixture,
                 "postgres: a racing repeat waits for the first, and takes its place if that rolls back") {
    const std::vector<Message> message{{.topic = "t", .dedup_key = "d"}};
    auto first = store.begin();
    first->enqueue(message);
    auto second = std::async(std::launch::async, [&] { return store.commit(message); });
    CHECK(blocked());
    const bool commits = GENERATE(true, false);
    const auto ids = commits ? first->commit() : std::vector<Uuid>{};
    first.reset();
    CHECK((second.get() == ids) == commits);
    CHECK(stored().size() == 1);
}

TEST_CASE_METHOD(WritingFixture, "postgres: batches that name the same keys in opposite orders do not deadlock") {
    const bool deduplicate = GENERATE(true, false);
    const PostgresWriter locking{{.schema = store.options.schema, .lock_key = !deduplicate}};
    const auto write = [&](bool backwards) {
        auto session = store.session();
        for (int round = 0; round < 20; ++round) {
            auto batch = keyed("t", numbers(round * 300, (round + 1) * 300));
            for (auto& message : batch) message.dedup_key = deduplicate ? message.key : std::nullopt;
            if (backwards) std::ranges::reverse(batch);
            pqxx::work transaction{session.connection()};
            locking.enqueue_many(transaction, batch);
            transaction.commit();
        }
    };
    auto other = std::async(std::launch::async, write, true);
    write(false);
    other.get();
    CHECK(sql("SELECT count(*) FROM @.log") == (deduplicate ? "6000" : "12000"));
}

TEST_CASE_METHOD(WritingFixture, "postgres: lock_key makes writers of one key take turns, and no others") {
    sql("BEGIN");
    sql.enqueue("t", "k", "1", "lock_key => true");
    const auto write = [&](const std::string& key, const std::string& payload) {
        auto session = store.session();
        pqxx::work transaction{session.connection()};
        PostgresWriter{{.schema = store.options.schema, .lock_key = true}}.enqueue(transaction, {"t", key, payload});
        transaction.commit();
    };
    auto second = std::async(std::launch::async, write, "k", "3");
    CHECK(blocked());
    write("other", "free");
    sql.enqueue("t", "k", "2", "lock_key => true");
    sql("COMMIT");
    second.get();
    CHECK(retained(*store.connect()) == Strings{"1", "free", "2", "3"});
}

TEST_CASE_METHOD(WritingFixture, "postgres: serializable writers do not conflict over the outbox") {
    const Instance app{store.connect(), std::make_shared<RecordingPublisher>()};
    auto other = store.session();
    for (auto* session : {&sql, &other}) (*session)("BEGIN ISOLATION LEVEL SERIALIZABLE");
    for (auto* session : {&sql, &other, &sql, &other}) session->enqueue("t", "k", "x");
    for (auto* session : {&sql, &other}) (*session)("COMMIT");
    CHECK(stored().size() == 4);
}

TEST_CASE("postgres: bad options are refused by name, and a bad URL is not quoted") {
    CHECK_THROWS_WITH(PostgresWriter({.schema = "a\"; --"}), ContainsSubstring("schema"));
    CHECK_THROWS_WITH(PostgresWriter({.dedup_window = 0s}), ContainsSubstring("dedup_window"));
    CHECK_THROWS_WITH(PostgresBackend({}), ContainsSubstring("url"));
    CHECK_THROWS_WITH(PostgresBackend({.url = "host=127.0.0.1", .pool_size = 0}), ContainsSubstring("pool_size"));
    for (const auto* url : {"postgres://u:hunter2%zz@127.0.0.1/d", "postgres://u:x@hunter2@127.0.0.1/d",
                            "postgres://127.0.0.1:hunter2/x@127.0.0.1/d", "hunter2"}) {
        CHECK_THROWS_WITH(PostgresBackend({.url = url}), ContainsSubstring("url") && !ContainsSubstring("hunter2"));
    }
}
