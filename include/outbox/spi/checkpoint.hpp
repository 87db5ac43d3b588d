#pragma once

// A reader's progress.

#include <outbox/spi/cursor.hpp>
#include <outbox/spi/held.hpp>
#include <outbox/spi/lease.hpp>

#include <string>
#include <vector>

namespace outbox {

/// A topic whose messages go to the held set until a probe gets through.
struct ParkedTopic {
    std::string topic{};
    std::string reason{};

    friend bool operator==(const ParkedTopic&, const ParkedTopic&) = default;
};

/// A reader's stored progress.
struct Checkpoint {
    Cursor cursor{};
    std::vector<ParkedTopic> parked{};
    /// What the next owner must settle if this one ends abruptly: an exactly-once transaction, or running handlers.
    /// Opaque to the backend; empty if none.
    std::string intent{};

    friend bool operator==(const Checkpoint&, const Checkpoint&) = default;
};

/// A stored checkpoint, and the fence under which the next one may be committed.
struct Loaded {
    Fence fence{};
    Checkpoint checkpoint{};
};

/// Applied whole or not at all. A position appears at most once.
struct Change {
    Checkpoint checkpoint{};
    std::vector<Hold> hold{};
    std::vector<Release> release{};

    friend bool operator==(const Change&, const Change&) = default;
};

}  // namespace outbox
