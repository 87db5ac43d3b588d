#pragma once

#include <outbox/spi/lane_gate.hpp>

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace outbox::testing {

/// A destination in memory that keeps what it is given, and can be told to fail. Thread-safe.
class RecordingPublisher final : public Publisher {
public:
    struct Delivery {
        Uuid id;
        Message message;
    };

    /// Returns how to answer an entry. `Result::entry` is filled in afterwards.
    using Script = std::function<Result(const Entry&)>;

    /// With no script, everything is delivered.
    void script(Script answer) {
        const std::scoped_lock lock{mutex_};
        script_ = std::move(answer);
    }

    [[nodiscard]] std::vector<Delivery> deliveries() const {
        const std::scoped_lock lock{mutex_};
        return deliveries_;
    }

    /// The payloads delivered, in order. An absent one reads as empty.
    [[nodiscard]] std::vector<std::string> payloads() const {
        std::vector<std::string> all;
        for (const auto& delivery : deliveries()) all.push_back(delivery.message.payload.value_or(""));
        return all;
    }

    [[nodiscard]] std::string kind() const override { return "recording"; }

    std::unique_ptr<Session> open(const SessionContext& context) override {
        return std::make_unique<Recording>(*this, context.wake);
    }

private:
    class Recording final : public Session {
    public:
        Recording(RecordingPublisher& publisher, std::function<void()> wake)
            : publisher_{publisher}, wake_{std::move(wake)} {}

        void submit(std::span<const Entry> entries) override {
            gate_.submit(entries);
            for (auto one = gate_.take_batch(1); !one.empty(); one = gate_.take_batch(1))
                gate_.answer_batch(one, publisher_.deliver(*one.front()));
            wake_();
        }

        std::vector<Result> poll() override { return gate_.poll(); }

    private:
        RecordingPublisher& publisher_;
        std::function<void()> wake_;
        spi::LaneGate gate_;
    };

    Result deliver(const Entry& entry) {
        std::unique_lock lock{mutex_};
        const auto answer = script_;
        lock.unlock();
        auto result = answer ? answer(entry) : Result{};
        lock.lock();
        if (result.outcome == Outcome::delivered) deliveries_.push_back({entry.id, entry.message()});
        return result;
    }

    mutable std::mutex mutex_;
    Script script_;
    std::vector<Delivery> deliveries_;
};

}  // namespace outbox::testing
