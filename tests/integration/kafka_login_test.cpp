// SASL_SSL against the real broker, which makes clients log in again every 3 s.

#include "source_fixture.hpp"

#include <openssl/evp.h>

using namespace support;

namespace {

KafkaOptions secure(const std::string& mechanism) {
    const auto broker = Server::shared("kafka");
    return {.brokers = loopback(broker.port("1/secure_port")),
            .settings = {{"security.protocol", "SASL_SSL"},
                         {"sasl.mechanism", mechanism},
                         {"ssl.ca.location", broker.folder() / "ca.pem"}}};
}

std::string base64url(const std::string& text) {
    const std::vector<unsigned char> in{text.begin(), text.end()};
    std::vector<unsigned char> out((2 * in.size()) + 4);
    std::string encoded{out.begin(), out.begin() + EVP_EncodeBlock(out.data(), in.data(), static_cast<int>(in.size()))};
    std::ranges::replace(encoded, '+', '-');
    std::ranges::replace(encoded, '/', '_');
    std::erase(encoded, '=');
    return encoded;
}

OAuthToken short_lived_token() {
    const auto expiry = std::chrono::system_clock::now() + 6s;
    const auto claims = util::cat(R"({"sub":"relay","exp":)", expiry.time_since_epoch() / 1s + 60, "}");
    return OAuthToken{base64url(R"({"alg":"none"})") + "." + base64url(claims) + ".", expiry, "relay"};
}

}  // namespace

TEST_CASE_METHOD(KafkaFixture, "kafka: a failed login is an outage, and passwords rotate under a running relay") {
    const auto user = unique_name("u");
    util::Guarded<std::string> password;
    password.set("wrong-secret");
    admin.set_password(user, "first-secret");
    auto options = secure("SCRAM-SHA-256");
    options.credentials = [&] { return Credentials{user, password.get()}; };
    const Instance app{store->connect(), std::make_shared<KafkaPublisher>(options), {.max_attempts = 1}};
    store->commit(messages(topic, "k", {"0"}));
    CHECK(app.complains_of("uthentication"));
    password.set("first-secret");
    REQUIRE(reader.reaches(1));

    admin.set_password(user, "second-secret");
    password.set("second-secret");
    int sent = 1;
    for (const auto end = std::chrono::steady_clock::now() + 7s; std::chrono::steady_clock::now() < end; ++sent) {
        store->commit(messages(topic, "k", {std::to_string(sent)}));
        REQUIRE(reader.reaches(static_cast<std::size_t>(sent) + 1));
    }
    CHECK(reader.firsts() == numbers(0, sent));
    CHECK(app.seen->dead == 0);
    CHECK_FALSE(app.seen->logged("secret"));
}

TEST_CASE_METHOD(KafkaFixture, "kafka: tokens come from the provider, again before they expire") {
    std::atomic<int> asked = 0;
    auto options = secure("OAUTHBEARER");
    options.token_provider = [&] {
        if (++asked == 1) throw std::runtime_error{"the token service is down"};
        return short_lived_token();
    };
    const Instance app{store->connect(), std::make_shared<KafkaPublisher>(options)};
    store->commit(messages(topic, "k", {"0"}));
    REQUIRE(reader.reaches(1));
    const int so_far = asked;
    REQUIRE(eventually([&] { return asked >= so_far + 2; }));
    store->commit(messages(topic, "k", {"1"}));
    CHECK(reader.reaches(2));
}

TEST_CASE_METHOD(SourceFixture, "source: it logs in as a publisher does, and says when that fails") {
    const auto user = unique_name("u");
    admin.set_password(user, "right-secret");
    std::atomic<bool> mended = false;
    if (GENERATE(true, false)) {
        kafka_options = secure("SCRAM-SHA-256");
        kafka_options.credentials = [&] { return Credentials{user, mended ? "right-secret" : "wrong-secret"}; };
    } else {
        kafka_options = secure("OAUTHBEARER");
        kafka_options.token_provider = [&] {
            if (!mended) throw std::runtime_error{"the authentication service is down"};
            return short_lived_token();
        };
    }
    const auto app = consume(make_store("memory")->connect());
    send({"1"});
    CHECK(app->complains_of("uthentication"));
    mended = true;
    CHECK(journal.await(1, 60s) == Strings{"1"});
    CHECK(app->recovers());
    CHECK_FALSE(app->seen->logged("secret"));
}
