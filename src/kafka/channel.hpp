#pragma once

#include "sender.hpp"

#include <utility>

namespace outbox::kafka {

/// One way into Kafka, for some of a session's topics. This plain one has an idempotent producer.
class Channel {
public:
    Channel(const Surroundings& surroundings, Settings settings, Sender::Mode mode = Sender::Mode::idempotent)
        : sender{surroundings, std::move(settings), mode} {}
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;
    virtual ~Channel() = default;

    /// Sends `incoming`, and empties it.
    void submit() {
        if (incoming.empty()) return;
        sender.add(incoming);
        incoming.clear();
        advance();
    }

    virtual void poll(std::vector<Result>& results) {
        sender.collect(results);
        sender.resolve(results, false);
        advance();
    }

    /// Whether nothing that it was given of that topic is still open.
    [[nodiscard]] virtual bool done_with(std::string_view topic) const {
        return !sender.outgoing().has_records_of(topic);
    }

    /// Only its destruction may follow.
    virtual void request_stop() { sender.request_stop(); }

    /// Each lane's in order.
    std::vector<const Entry*> incoming;
    Sender sender;

private:
    /// Sends what may go.
    virtual void advance() { sender.pump(); }
};

}  // namespace outbox::kafka
