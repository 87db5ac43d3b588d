#pragma once

#include <outbox/config/section.hpp>
#include <outbox/service/options.hpp>
#include <outbox/service/route.hpp>

namespace outbox::config {

/// Reads the engine's options from the top of the file.
OutboxOptions read_outbox_options(const Section& root);

/// Reads the section of one route, except its `publisher`.
RouteOptions read_route_options(const Section& section);

}  // namespace outbox::config
