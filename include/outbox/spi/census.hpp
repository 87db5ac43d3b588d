#pragma once

#include <outbox/spi/reader.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace outbox {

/// One reader's held messages of one topic.
struct HeldCount {
    ReaderId reader = 0;
    std::string topic{};
    std::int64_t messages = 0;
    std::int64_t lanes = 0;
    std::int64_t dead = 0;
    /// When the oldest entered the log.
    Timestamp oldest{};
    /// The figures come from a sample. Even then, `dead` is 0 only if no lane's head is dead.
    bool estimated = false;
};

/// The messages that are outside the log.
struct Census {
    /// Every topic that a reader holds is here, however few its messages.
    std::vector<HeldCount> held{};
    std::int64_t scheduled = 0;
    bool scheduled_estimated = false;
};

}  // namespace outbox
