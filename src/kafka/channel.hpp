#pragma once

#include "sender.hpp"

#include <utility>

namespace outbox::kafka {

/// Sends some of a session's topics. This base class uses an idempotent producer with no transactions.
class Channel {
public:
    Channel(const ChannelContext& context, Settings settings, Sender::Mode mode = Sender::Mode::idempotent)
        : sender{context, std::move(settings), mode} {}
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;
    virtual ~Channel() = default;

    /// Passes the entries in `incoming` to the sender, and empties `incoming`.
    void submit() {
        if (incoming.empty()) return;
        sender.add(incoming);
        incoming.clear();
        advance();
    }

    virtual void poll(std::vector<Result>& results) {
        sender.poll(results);
        sender.answer_failures(results, false);
        advance();
    }

    /// Whether every entry of that topic that the channel was given has its final outcome.
    [[nodiscard]] virtual bool done_with(std::string_view topic) const {
        return !sender.outgoing().has_records_of(topic);
    }

    /// Asks the channel's threads to stop. The channel can only be destroyed after this.
    virtual void request_stop() { sender.request_stop(); }

    /// The entries for the next `submit`, each lane's in order.
    std::vector<const Entry*> incoming;
    Sender sender;

private:
    /// Takes the next step in sending.
    virtual void advance() { sender.send_ready(); }
};

}  // namespace outbox::kafka
