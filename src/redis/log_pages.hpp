#pragma once

#include "connection.hpp"
#include "layout.hpp"

#include <outbox/spi/page.hpp>

namespace outbox::redis {

/// How many bytes of entries to load for a page. A script loads an entry whole, even if it sends only the key.
inline std::size_t bytes_to_load(const Budget& budget) {
    return budget.bodies ? budget.bytes : std::clamp<std::size_t>(budget.messages, 16, 1024) * 4096;
}

/// The start of the server's replication id, which changes with a restart and with a promotion.
std::string timeline_text(Timeline timeline);

/// Whether the timeline is that of an outbox on the server with that replication id.
bool is_on_server(Timeline timeline, std::string_view replication_id);

/// Reads with plain commands, as a script would copy every entry twice. That needs no snapshot: positions
/// appear in order, and entries never change.
Page read_page(Connection& connection, const Keys& keys, const Cursor& cursor, const Budget& budget,
               const std::stop_token& stop);

}  // namespace outbox::redis
