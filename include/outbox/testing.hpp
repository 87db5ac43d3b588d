#pragma once

// For your own tests. To check a backend of your own, see testing/conformance.hpp. To check a publisher, see
// testing/publisher_conformance.hpp.

#include <outbox/memory/backend.hpp>
#include <outbox/testing/eventually.hpp>
#include <outbox/testing/manual_clock.hpp>
#include <outbox/testing/recording_publisher.hpp>
#include <outbox/testing/run_until_idle.hpp>
