#pragma once

#include <outbox/outbox.hpp>

#include <semaphore>

inline std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

/// For a schema, a prefix and a topic.
inline std::string new_name() { return "packaging-" + outbox::Uuid::generate().text(); }

/// Fails unless the destination, or else a handler, confirms what `enqueue` writes.
inline int relay_one(std::shared_ptr<outbox::OutboxBackend> backend, const std::function<void()>& enqueue,
                     std::shared_ptr<outbox::Publisher> destination = {}) {
    struct Confirmation : outbox::Observer {
        void on_delivered(const outbox::Reader& /*reader*/, std::size_t /*count*/) override { delivered.release(); }
        std::counting_semaphore<> delivered{0};
    };
    const auto confirmation = std::make_shared<Confirmation>();
    const auto handlers = std::make_shared<outbox::Handlers>();
    handlers->on("*", [](const outbox::Event&) {});
    outbox::Outbox box{std::move(backend), {.observer = confirmation}};
    box.add_route("r", destination ? std::move(destination) : handlers);
    box.start();
    enqueue();
    return confirmation->delivered.try_acquire_for(std::chrono::minutes{1}) ? 0 : 1;
}
