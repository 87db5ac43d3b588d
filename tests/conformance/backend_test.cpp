#include "support/fixtures.hpp"

#include <outbox/testing/conformance.hpp>

std::unique_ptr<outbox::testing::Store> outbox::testing::store_under_test() { return support::each_store(); }
