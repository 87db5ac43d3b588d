#pragma once

#include <mutex>
#include <utility>

namespace outbox::util {

/// A value that one thread sets and others copy.
template <class Value>
class Guarded {
public:
    [[nodiscard]] Value get() const {
        const std::scoped_lock lock{mutex_};
        return value_;
    }

    void set(Value value) {
        const std::scoped_lock lock{mutex_};
        value_ = std::move(value);
    }

private:
    mutable std::mutex mutex_;
    Value value_{};
};

}  // namespace outbox::util
