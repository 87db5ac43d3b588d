#include "outboxctl/keys.hpp"
#include "support/fixtures.hpp"

#include <outbox/spi/codec.hpp>

#include <random>
#include <set>

using namespace support;

namespace {

std::set<Position> members(const Ranges& ranges) {
    std::set<Position> all;
    Position previous = -5;
    for (const auto [first, last] : ranges) {
        REQUIRE((first > previous + 1 && first <= last));
        for (previous = first; previous <= last; ++previous) all.insert(previous);
        previous = last;
    }
    return all;
}

Ranges random_ranges(std::mt19937_64& random) {
    std::vector<Position> positions(random() % 60);
    for (auto& position : positions) position = 1 + static_cast<Position>(random() % 50);
    return Ranges::of(positions);
}

bool slow_match(std::string_view pattern, std::string_view topic) {
    if (pattern.empty()) return topic.empty();
    if (pattern[0] == '*')
        return slow_match(pattern.substr(1), topic) || (!topic.empty() && slow_match(pattern, topic.substr(1)));
    return !topic.empty() && pattern[0] == topic[0] && slow_match(pattern.substr(1), topic.substr(1));
}

}  // namespace

TEST_CASE("range arithmetic agrees with plain sets") {
    std::mt19937_64 random{1};
    for (int round = 0; round < 2000; ++round) {
        const auto a = random_ranges(random);
        const auto b = random_ranges(random);
        const auto limit = static_cast<Position>(random() % 55);
        std::set<Position> either;
        std::set<Position> both;
        std::set<Position> only;
        std::set<Position> low;
        const auto in_a = members(a);
        const auto in_b = members(b);
        for (Position p = 0; p < 55; ++p) {
            REQUIRE(a.contains(p) == in_a.contains(p));
            if (in_a.contains(p) || in_b.contains(p)) either.insert(p);
            if (in_a.contains(p)) (in_b.contains(p) ? both : only).insert(p);
            if (in_a.contains(p) && p <= limit) low.insert(p);
        }
        REQUIRE(members(a | b) == either);
        REQUIRE(members(a & b) == both);
        REQUIRE(members(a - b) == only);
        REQUIRE(members(a.up_to(limit)) == low);
        REQUIRE(spi::decode_ranges(spi::encode_ranges(a)) == a);
    }
}

TEST_CASE("a cursor has passed exactly what it was told to pass, in any order") {
    std::mt19937_64 random{2};
    for (int round = 0; round < 500; ++round) {
        Cursor cursor;
        Ranges told;
        for (int step = 0; step < 4; ++step) {
            const auto next = random_ranges(random).up_to(static_cast<Position>(random() % 55));
            cursor.pass(next);
            told = told | next;
            REQUIRE(cursor.remaining() == Ranges{{1, last_position}} - told);
            for (Position p = 1; p < 55; ++p) REQUIRE(cursor.passed(p) == told.contains(p));
        }
    }
}

TEST_CASE("stored forms keep their bytes, and damaged ones are refused") {
    CHECK(spi::encode_ranges({{3, 3}, {10, 300}}) == std::string{"\x03\x00\x07\xa2\x02", 5});
    CHECK(spi::decode_ranges(spi::encode_ranges({{last_position, last_position}})).contains(last_position));
    CHECK_THROWS_AS(spi::decode_ranges("\x03"), FormatError);
    CHECK_THROWS_AS(spi::decode_ranges(std::string(9, '\xff') + "\x01\x01"), FormatError);
    CHECK_THROWS_AS(spi::decode_parked("\x05"
                                       "ab"),
                    FormatError);

    const std::vector<Header> headers{{"a", "1"}, {"a", std::nullopt}, {"b", ""}};
    std::string encoded;
    encode_headers(headers, encoded);
    CHECK(encoded.substr(0, 19) == std::string{"\0\0\0\1a\0\0\0\0011\0\0\0\1a\xff\xff\xff\xff", 19});
    CHECK(decode_headers(encoded) == headers);
    CHECK_THROWS_AS(decode_headers(encoded.substr(0, encoded.size() - 1)), FormatError);
}

TEST_CASE("the hash behind stored lanes and partitions never changes") {
    CHECK(util::stable_hash("") == 0x8570e250fe4c2473U);
    CHECK(lane_of("orders", "42") == 0x60580f5a5f4c1b48);
    CHECK(lane_of("orders", "") != lane_of("order", "s"));
}

TEST_CASE("patterns agree with a naive matcher, and wildcards spare the reserved prefix") {
    std::mt19937_64 random{3};
    const auto word = [&](std::string_view letters) {
        std::string text(random() % 7, ' ');
        for (auto& c : text) c = letters[random() % letters.size()];
        return text;
    };
    for (int round = 0; round < 20'000; ++round) {
        const auto pattern = word("ab.*");
        const auto topic = word("ab.");
        CAPTURE(pattern, topic);
        REQUIRE(matches(pattern, topic) == slow_match(pattern, topic));
    }
    CHECK_FALSE(matches("*", "outbox.deadline"));
    CHECK_FALSE(matches("out*", "outbox.deadline"));
    CHECK(matches("outbox.*", "outbox.deadline"));
}

TEST_CASE("ids are version 7, distinct, and survive text") {
    const auto before = std::chrono::system_clock::now().time_since_epoch() / 1ms;
    const auto ids = Uuid::generate(1000);
    CHECK(std::set(ids.begin(), ids.end()).size() == 1000);
    for (const auto& id : ids) {
        const auto text = id.text();
        REQUIRE(Uuid::parse(text) == id);
        REQUIRE(text[14] == '7');
        REQUIRE(std::string_view{"89ab"}.find(text[19]) != std::string_view::npos);
        REQUIRE(std::stoll(text.substr(0, 8) + text.substr(9, 4), nullptr, 16) - before < 60'000);
    }
    for (const auto* bad : {"", "01940000-0000-7000-8000-00000000000g", "01940000+0000-7000-8000-000000000000",
                            "-1940000-0000-7000-8000-000000000000"}) {
        CHECK_THROWS_AS(Uuid::parse(bad), FormatError);
    }
}

TEST_CASE("back-off doubles to its cap, and jitter only shortens it") {
    const Backoff backoff;
    CHECK(backoff.delay(1, 0) == 1s);
    CHECK(backoff.delay(4, 0) == 8s);
    CHECK(backoff.delay(10, 0) == 5min);
    CHECK(backoff.delay(1'000'000, 0) == 5min);
    CHECK(backoff.delay(1, UINT64_MAX) == 800ms);
}

TEST_CASE("any bytes print as one bounded line, in which printable UTF-8 stays as it is") {
    CHECK(util::printable("a\n\x1b[0m\xff") == "a\\x0a\\x1b[0m\\xff");
    CHECK(util::printable("顧客1 négatif 🙂") == "顧客1 négatif 🙂");
    // A C1 control, a change of direction, a line separator, an overlong form, a surrogate and a cut character.
    for (const std::string bytes : {"\xc2\x9b", "\xe2\x80\x8f", "\xe2\x80\xa8", "\xc0\xaf", "\xed\xa0\x80", "\xe9\xa1"})
        CHECK(util::printable(bytes).size() == 4 * bytes.size());
    CHECK(util::printable("ééééé", 8) == "éé...");
    const auto cut = util::printable(std::string(5000, '\0'));
    CHECK(cut.size() == 999);
    CHECK(util::printable(cut) == cut);
}

TEST_CASE("a key's printed form gives the key back") {
    for (const auto& key : Strings{all_bytes(), "顧客1", R"(a\x41\x)", "\\\xff", ""})
        CHECK(tool::key_from_text(tool::key_to_text(key)) == key);
    CHECK(tool::key_to_text("顧客\\1") == "顧客\\1");
}

TEST_CASE("bad options are refused at construction, by name") {
    const auto backend = std::make_shared<MemoryBackend>();
    const auto refuses = [&](OutboxOptions options, const std::string& field) {
        CHECK_THROWS_WITH(Outbox(backend, std::move(options)), ContainsSubstring(field));
    };
    refuses({.relay = {.batch_size = 0}}, "relay.batch_size");
    refuses({.relay = {.in_flight_bytes = 1}}, "relay.in_flight_bytes");
    refuses({.lease = {.ttl = 1s, .renew_margin = 1s}}, "lease.renew_margin must be below lease.ttl");
    refuses({.breaker = {.window = 3, .minimum = 4}}, "breaker.minimum");
    refuses({.purger = {.retention = -1s}}, "purger.retention");
    refuses({.repair = {.interval = Duration::max()}}, "repair.interval");
    CHECK_THROWS_WITH(Outbox{nullptr}, ContainsSubstring("backend"));

    Outbox box{backend};
    const auto publisher = std::make_shared<RecordingPublisher>();
    CHECK_THROWS_WITH(box.add_route("a b", publisher), ContainsSubstring("route name"));
    CHECK_THROWS_WITH(box.add_route("r", nullptr), ContainsSubstring("publisher"));
    CHECK_THROWS_WITH(box.add_route("r", publisher, {.topics = {"a?"}}), ContainsSubstring("topics"));
    CHECK_THROWS_WITH(box.add_route("r", publisher, {.max_attempts = 0}), ContainsSubstring("max_attempts"));
    CHECK_THROWS_WITH(box.add_route("r", publisher, {.backoff = {.cap = 1ms}}), ContainsSubstring("backoff.cap"));
    box.add_route("r", publisher);
    CHECK_THROWS_WITH(box.add_route("r", publisher), ContainsSubstring("twice"));
}
