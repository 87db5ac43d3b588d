#pragma once

#include <outbox/config/section.hpp>
#include <outbox/service/options.hpp>
#include <outbox/service/source_options.hpp>

namespace outbox::config {

/// Reads the engine's options from the top of the file.
OutboxOptions read_outbox_options(const Section& root);

/// Reads the section of one route, except its `publisher`.
RouteOptions read_route_options(const Section& section);

/// Takes `topics` and `start_from` out of `route`, since in a route with a source they are the source's.
SourceOptions read_source_options(const Section& section, RouteOptions& route);

}  // namespace outbox::config
