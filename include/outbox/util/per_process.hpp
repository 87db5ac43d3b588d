#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>

namespace outbox::util {

/// A value that each process has for itself: after `fork`, the child starts with a new one. Thread-safe.
///
/// A child never touches or destroys its parent's value. A thread that the child lacks may have held a lock in it, and
/// the destructor of a connection would say goodbye on the parent's socket.
template <class Value>
class PerProcess {
public:
    PerProcess() = default;
    PerProcess(const PerProcess&) = delete;
    PerProcess& operator=(const PerProcess&) = delete;

    ~PerProcess() {
        if (const auto* owned = current_.load(); owned->process == getpid()) delete owned;
    }

    [[nodiscard]] Value& get() const {
        auto* owned = current_.load();
        if (owned->process == getpid()) return owned->value;
        auto fresh = std::make_unique<Owned>();
        return (current_.compare_exchange_strong(owned, fresh.get()) ? fresh.release() : owned)->value;
    }

    Value* operator->() const { return &get(); }

private:
    struct Owned {
        pid_t process = getpid();
        Value value{};
    };

    mutable std::atomic<Owned*> current_ = new Owned;
};

}  // namespace outbox::util
