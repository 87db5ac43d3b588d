#include "support/fixtures.hpp"

using namespace support;

namespace {

/// One process's run, with handlers that the test begins and ends.
struct GuardedRun final : Throttle {
    GuardedRun(std::string& note, std::uint64_t process) : stored{note}, guard{note, process} {}

    State state() override { return now; }
    void allow(std::size_t count) override { now.allowed = count; }
    void postpone_busy_lanes() override {}

    /// Offers the message, and begins its handler if that is allowed.
    bool begins(Position position, TimePoint at = {}) {
        entry.position = position;
        now.next = &entry;
        control.step({.oldest_page = {}}, at);
        if (now.allowed == 0) return false;
        --now.allowed;
        ++now.running;
        return true;
    }

    std::string& stored;
    State now;
    Entry entry;
    std::atomic<bool> turn_taken = false;
    detail::CrashGuard guard;
    detail::HandlerControl control{*this, guard, turn_taken, [this] { stored = guard.note(); }};
};

/// The note after that many processes have ended while handling message 7.
std::string note_after(std::uint64_t crashes) {
    std::string note;
    for (std::uint64_t process = 1; process <= crashes; ++process) REQUIRE(GuardedRun{note, process}.begins(7));
    return note;
}

}  // namespace

TEST_CASE("crash guard: a message is convicted only after three crashes alone, however few attempts it has") {
    CHECK_FALSE(detail::CrashGuard{note_after(4), 99}.convict(7, 1));
    CHECK_FALSE(detail::CrashGuard{note_after(5), 99}.convict(8, 1));
    CHECK_FALSE(detail::CrashGuard{note_after(5), 99}.convict(7, 4));
    CHECK(detail::CrashGuard{note_after(5), 99}.convict(7, 1) == 3);
}

TEST_CASE("crash guard: a reload in the same process is no crash") {
    CHECK_FALSE(detail::CrashGuard{note_after(1), 1}.follows_crash());
    CHECK(detail::CrashGuard{note_after(1), 2}.follows_crash());
}

TEST_CASE("crash guard: a suspect that survives is cleared, also just before a stop") {
    auto note = note_after(3);
    GuardedRun run{note, 4};
    REQUIRE(run.begins(7));
    run.guard.survive(7);
    run.guard.end();
    const detail::CrashGuard next{run.guard.note(), 5};
    CHECK_FALSE(next.follows_crash());
    CHECK(next.care() == detail::CrashGuard::Care::small_steps);
}

TEST_CASE("crash guard: a handler that hangs while it runs alone holds the others only for ten seconds") {
    auto note = note_after(2);
    GuardedRun run{note, 3};
    REQUIRE(run.begins(7));
    CHECK(run.turn_taken);
    CHECK_FALSE(run.begins(8, TimePoint{9s}));
    CHECK(run.begins(8, TimePoint{10s}));
    CHECK_FALSE(run.turn_taken);
    CHECK(run.guard.alone() == 7);
}
