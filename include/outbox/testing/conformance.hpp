#pragma once

// What every `OutboxBackend` must do, as Catch2 tests. Include it in one file, and define `store_under_test`, which
// conformance/fixture.hpp declares.

#include <outbox/testing/conformance/catalog.hpp>
#include <outbox/testing/conformance/held.hpp>
#include <outbox/testing/conformance/history.hpp>
#include <outbox/testing/conformance/log.hpp>
#include <outbox/testing/conformance/progress.hpp>
#include <outbox/testing/conformance/received.hpp>
#include <outbox/testing/conformance/schedule.hpp>
