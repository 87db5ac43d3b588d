// Tests a deadline of 30 minutes with no server, and without waiting.

#include <outbox/deadline_manager.hpp>
#include <outbox/testing.hpp>

#include <iostream>

int main() try {
    const auto clock = std::make_shared<outbox::testing::ManualClock>();
    const auto store = std::make_shared<outbox::MemoryBackend>(clock);
    const auto sent = std::make_shared<outbox::testing::RecordingPublisher>();
    outbox::Outbox box{store, {.clock = clock}};
    box.add_route("kafka", sent);
    outbox::DeadlineManager deadlines{box};
    deadlines.on("order", [&](const outbox::FiredDeadline& fired) {
        store->enqueue({.topic = "orders", .key = fired.scope.id, .payload = "cancelled"});
    });

    deadlines.schedule(*store, {.name = "payment-due", .scope = {"order", "42"}, .due = std::chrono::minutes{30}});
    clock->advance(std::chrono::minutes{29});
    if (!outbox::testing::run_until_idle(box) || !sent->payloads().empty()) return 1;
    clock->advance(std::chrono::minutes{1});
    if (!outbox::testing::run_until_idle(box)) return 1;
    std::cout << sent->payloads().at(0) << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
