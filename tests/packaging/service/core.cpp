#include "relay_one.hpp"

#include <outbox/memory/backend.hpp>

int main() try {
    const auto store = std::make_shared<outbox::MemoryBackend>();
    return relay_one(store, [&] { store->enqueue({"t"}); });
} catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
}
