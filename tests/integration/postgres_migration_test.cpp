#include "support/fixtures.hpp"

using namespace support;

TEST_CASE("postgres: retentions are stored only over the revision that was seen") {
    PostgresStore store;
    const auto backend = store.connect();
    const auto seen = backend->catalog({});
    const Retentions retentions{.log = 168h, .dead_letters = 0s};
    CHECK(seen.retentions == Retentions{});
    CHECK(backend->set_retentions(seen, retentions, {}));
    CHECK_FALSE(backend->set_retentions(seen, {}, {}));
    CHECK(backend->catalog({}).retentions == retentions);
    CHECK(backend->set_retentions(backend->catalog({}), {.inbox = 1us}, {}));
    CHECK(backend->catalog({}).retentions == Retentions{.inbox = 1us});
}
