#pragma once

// Messages that have failed for good after they reached a destination, such as a Redis stream's poison entries.

#include <outbox/spi/held.hpp>

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

namespace outbox {

/// A group of consumers that has poison in one stream.
struct PoisonedGroup {
    std::string group{};
    std::string stream{};
    std::int64_t count = 0;
    /// How long the first of them has been poison, and why.
    Duration age{};
    std::string reason{};
    /// Whatever else the `PoisonStore` needs to find them.
    std::string details{};

    /// What operators call it, in place of a route. No route's name has a colon.
    [[nodiscard]] std::string route() const { return "group:" + group; }
};

struct Poison {
    /// Its place in the stream.
    std::string place{};
    Uuid id{};
    Message message{};
    int attempts = 0;
    std::string reason{};
    Timestamp added_at{};
    Timestamp died_at{};
};

/// Calls throw `StoreError`. Thread-safe.
class PoisonStore {
public:
    PoisonStore() = default;
    PoisonStore(const PoisonStore&) = delete;
    PoisonStore& operator=(const PoisonStore&) = delete;
    virtual ~PoisonStore() = default;

    /// Reads no message.
    virtual std::vector<PoisonedGroup> list_groups(const std::stop_token& stop) = 0;

    /// Some of the group's poison past the place `after`, or from the first if that is empty. None at the end.
    virtual std::vector<Poison> read(const PoisonedGroup& group, const std::string& after,
                                     const std::stop_token& stop) = 0;

    /// Replays or discards. False if it is no longer poison.
    virtual bool resolve(const PoisonedGroup& group, const std::string& place, Remedy remedy,
                         const std::stop_token& stop) = 0;
};

using PoisonStores = std::vector<std::shared_ptr<PoisonStore>>;

}  // namespace outbox
