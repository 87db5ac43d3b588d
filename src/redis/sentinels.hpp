#pragma once

#include "connection.hpp"

#include <array>
#include <functional>

namespace outbox::redis {

/// What Sentinels know of a primary.
struct SentinelView {
    Endpoint primary;
    /// Rises with each failover.
    std::int64_t epoch = 0;
    /// A replica may have been promoted, and `primary` does not name it yet.
    bool promoting = false;
    /// Also those that are down.
    std::size_t replicas = 0;
};

inline SentinelView ask_sentinel(Connection& sentinel, const std::string& name, const std::stop_token& stop) {
    // In this order, so that a new epoch never comes with an old address.
    const std::array<RedisWords, 2> commands{
        {{"SENTINEL", "MASTER", name}, {"SENTINEL", "GET-MASTER-ADDR-BY-NAME", name}}};
    const auto replies = sentinel.run(commands, stop);
    const auto& address = replies[1].checked();
    if (address.is_nil()) throw StoreError{"Redis: the Sentinel knows no primary " + detail::quote(name)};
    const auto& about = replies[0].checked();
    const auto state = about.field("failover-state");
    return {.primary = {address[0].text(), static_cast<int>(address[1].number())},
            .epoch = number_in<std::int64_t>(about.field("config-epoch")).value_or(0),
            .promoting = state == "select_slave" || state == "send_slaveof_noone" || state == "wait_promotion",
            .replicas = number_in<std::size_t>(about.field("num-slaves")).value_or(0)};
}

/// The newest view among `first` and the Sentinels that it can reach. Only the Sentinel that leads a failover knows
/// of it at first, so each is asked.
inline SentinelView ask_sentinels(Connection& first, const std::string& name,
                                  const std::function<std::unique_ptr<Connection>(const Endpoint&)>& open,
                                  const std::stop_token& stop) {
    auto newest = ask_sentinel(first, name, stop);
    const auto peers = first.call({"SENTINEL", "SENTINELS", name}, stop);
    for (const auto peer : peers.items()) {
        if (peer.field("flags").find("s_down") != std::string_view::npos) continue;
        try {
            const Endpoint address{std::string{peer.field("ip")}, number_in<int>(peer.field("port")).value_or(0)};
            const auto view = ask_sentinel(*open(address), name, stop);
            if (view.epoch > newest.epoch || (view.epoch == newest.epoch && view.promoting)) newest = view;
        } catch (const StoreError&) {
            if (stop.stop_requested()) throw;
        }
    }
    return newest;
}

}  // namespace outbox::redis
