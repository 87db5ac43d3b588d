#pragma once

// What the commands that select messages share.

#include "output.hpp"

#include <outbox/message/uuid.hpp>

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace outbox::tool {

std::optional<Uuid> id_of(const Arguments& arguments);

Json describe(const Uuid& id, const Message& message);

Exit not_found(std::string_view what);

/// The caller reads one row more than the limit, which shows whether the list is complete.
Exit print_list(const Arguments& arguments, Json rows, std::string_view if_empty);

/// Runs `act`, or only `count` for a dry run. Refuses to act on every message unless `--all` is given.
Exit change_messages(const Arguments& arguments, const std::string& verb, const std::function<std::size_t()>& count,
                     const std::function<std::size_t()>& act);

}  // namespace outbox::tool
