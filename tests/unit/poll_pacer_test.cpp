#include "postgres/poll_pacer.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace outbox;
using namespace std::chrono_literals;

namespace {

struct PollPacerFixture {
    /// The wait after 100 ms in which that many messages were read, with the flag not set.
    Duration poll_after(std::size_t messages) {
        now += 100ms;
        const auto decision = pacer.after_read(messages, 0s, now);
        CHECK_FALSE(decision.set_flag_for);
        return decision.look_again;
    }

    postgres::PollPacer pacer{50ms};
    Cutoff now{1h};
};

}  // namespace

TEST_CASE_METHOD(PollPacerFixture, "poll pacer: an idle relay that hears no notifications polls, and sets no flag") {
    CHECK(poll_after(0) == 50ms);
}

TEST_CASE_METHOD(PollPacerFixture, "poll pacer: a busy relay polls twice for each message, within limits") {
    pacer.set_listening(true);
    CHECK(poll_after(1) == 4ms);
    CHECK(poll_after(50) == 1ms);
    CHECK(poll_after(200) == 400us);
    CHECK(poll_after(201) == 12ms);
}

TEST_CASE("poll pacer: a busy relay polls no slower than fallback_poll") {
    CHECK(postgres::PollPacer{1ms}.after_read(1, 0s, Cutoff{1h}).look_again == 1ms);
}

TEST_CASE_METHOD(PollPacerFixture, "poll pacer: a relay sets the flag 100 ms after its last message") {
    pacer.set_listening(true);
    CHECK_FALSE(pacer.after_read(1, 0s, now).set_flag_for);
    CHECK_FALSE(pacer.after_read(0, 0s, now + 99ms).set_flag_for);
    CHECK(pacer.after_read(0, 0s, now + 100ms).set_flag_for == 5s);
}

TEST_CASE_METHOD(PollPacerFixture,
                 "poll pacer: polls slow down while the flag stays set, and start over if it was cleared") {
    pacer.set_listening(true);
    CHECK(pacer.after_read(0, 0s, now).look_again == 1ms);
    CHECK(pacer.after_read(0, 4s, now + 1s).look_again == 250ms);
    CHECK(pacer.after_read(1, 3s, now + 2s).look_again == 500ms);
    Duration flag_left = 4s;
    SECTION("a read sees that") { flag_left = 0s; }
    SECTION("the listener hears that") { pacer.set_listening(true); }
    CHECK(pacer.after_read(0, flag_left, now + 3s).look_again == 1ms);
}

TEST_CASE_METHOD(PollPacerFixture, "poll pacer: a sleeping relay wakes in time to renew the flag") {
    pacer.set_listening(true);
    pacer.after_read(0, 0s, now);
    const auto early = pacer.after_read(0, 3s, now + 1min);
    CHECK_FALSE(early.set_flag_for);
    CHECK(early.look_again == 1001ms);
    const auto due = pacer.after_read(0, 2s, now + 1min + 1s);
    CHECK(due.set_flag_for == 5s);
    CHECK(due.look_again == 3001ms);
}

TEST_CASE_METHOD(PollPacerFixture, "poll pacer: silence is limited only while expected notifications do not arrive") {
    CHECK(pacer.longest_silence().count() == Duration::max().count());
    pacer.expect_notifications();
    CHECK(pacer.longest_silence() == 50ms);
    pacer.set_listening(true);
    CHECK(pacer.longest_silence().count() == Duration::max().count());
}

TEST_CASE("poll pacer: 20 notifications within 100 ms are a burst") {
    postgres::BurstDetector burst;
    const Cutoff start{1h};
    CHECK_FALSE(burst.add(19, start));
    CHECK_FALSE(burst.add(19, start + 100ms));
    CHECK(burst.add(1, start + 199ms));
    CHECK_FALSE(burst.add(1, start + 199ms));
}
