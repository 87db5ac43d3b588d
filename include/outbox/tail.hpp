#pragma once

#include <outbox/spi/backend.hpp>

namespace outbox {

/// Follows the log without being a route: it stores nothing and holds nothing back. For one thread.
class Tail {
public:
    /// Starts `back` positions before the end of the log. Throws `StoreError`.
    explicit Tail(std::shared_ptr<OutboxBackend> backend, Position back = 0)
        : backend_{std::move(backend)}, cursor_{std::max<Position>(backend_->read_stats({}).last_position - back, 0)} {}

    /// What has committed since the last call. Does not wait. Throws `StoreError`.
    Page next(const std::stop_token& stop = {}) {
        auto page = backend_->read(cursor_, {}, stop);
        cursor_.pass(page.covered());
        return page;
    }

private:
    std::shared_ptr<OutboxBackend> backend_;
    Cursor cursor_;
};

}  // namespace outbox
