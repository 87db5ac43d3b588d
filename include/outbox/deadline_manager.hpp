#pragma once

#include <outbox/json.hpp>
#include <outbox/message/deadline.hpp>
#include <outbox/outbox.hpp>

namespace outbox {

/// A deadline as its handler gets it.
struct FiredDeadline : Event {
    std::string_view name;
    Scope scope;
};

struct DeadlineOptions {
    /// Services that share an outbox, and handle different types of scope, each need a route of their own.
    std::string route = "deadlines";
    /// The types of scope that the route takes. If empty, all.
    std::vector<std::string> scope_types{};
    /// For retries and partitions. Its `topics` come from `scope_types`.
    RouteOptions delivery{};
    HandlersOptions handlers{};
};

/// Fires deadlines into the handler for their scope's type. It adds a route to the outbox, whose scheduler it
/// neither starts nor stops. A deadline with no handler is kept, and reported by health, until it has one.
///
/// Scheduling and cancelling need no manager, only a writer. The members here add the conversion of payloads.
template <class Converter = JsonConverter>
class DeadlineManager {
public:
    /// Before the outbox starts. Throws `ConfigError`.
    explicit DeadlineManager(Outbox& box, DeadlineOptions options = {}, Converter converter = {})
        : handlers_{std::make_shared<Handlers>(options.handlers)},
          converter_{std::move(converter)},
          route_{options.route},
          types_{options.scope_types} {
        auto& topics = options.delivery.topics;
        util::require(topics.empty(), "delivery.topics", "must be empty: set scope_types");
        for (const auto& type : options.scope_types) topics.push_back(topic_for(type));
        if (topics.empty()) topics.push_back(util::cat(deadline_topic_prefix, "*"));
        box.add_route(options.route, handlers_, options.delivery);
    }

    /// A type has one handler, which runs at least once for each deadline. Can be called while the outbox runs.
    void on(const std::string& scope_type, std::function<void(const FiredDeadline&)> handle) {
        handlers_->on(claim(scope_type), [handle = std::move(handle)](const Event& event) { handle(read(event)); });
    }

    /// The handler runs inside a unit of work, such as a `PostgresInbox`, whose transaction it gets first. Its
    /// effects and the deadline's completion commit together, once.
    template <class UnitOfWork, class Handle>
    void on(const std::string& scope_type, const UnitOfWork& unit, Handle handle) {
        handlers_->on(claim(scope_type), unit.wrap(route_ + '.' + scope_type,
                                                   [handle = std::move(handle)](auto& transaction, const Event& event) {
                                                       handle(transaction, read(event));
                                                   }));
    }

    /// Through a `RedisTransaction`, a `RedisWriter`, a `MemoryBackend` or its transaction, which give the id; or
    /// through `PostgresStatements` or `RedisCommands`, which give the statement. A value becomes the payload.
    template <class Writer, class... Value>
    auto schedule(Writer& writer, const Deadline& deadline, const Value&... payload) const {
        return writer.schedule(with(deadline, payload...));
    }

    /// Through a `PostgresWriter`.
    template <class Writer, class Transaction, class... Value>
        requires requires(const Writer& writer, Transaction& transaction) { writer.schedule(transaction, Deadline{}); }
    Uuid schedule(const Writer& writer, Transaction& transaction, const Deadline& deadline,
                  const Value&... payload) const {
        return writer.schedule(transaction, with(deadline, payload...));
    }

    /// Throws `Reject` if there is none, or it does not fit.
    template <class Value>
    [[nodiscard]] Value payload(const FiredDeadline& deadline) const {
        if (!deadline.payload) throw Reject{"the deadline has no payload"};
        return converter_.template decode<Value>(*deadline.payload);
    }

private:
    struct Claimed {
        std::mutex mutex;
        std::set<std::string> types;
    };

    static Deadline with(Deadline deadline) { return deadline; }

    template <class Value>
    [[nodiscard]] Deadline with(Deadline deadline, const Value& payload) const {
        deadline.payload = converter_.encode(payload);
        return deadline;
    }

    static std::string topic_for(const std::string& type) {
        util::require(spi::is_legal_scope_type(type), "the type of scope " + util::quote(type), spi::scope_type_rule);
        return spi::topic_of({type});
    }

    std::string claim(const std::string& type) {
        auto topic = topic_for(type);
        util::require(types_.empty() || std::ranges::count(types_, type) > 0, "the type of scope " + type,
                      "is not in scope_types");
        const std::scoped_lock lock{claimed_->mutex};
        util::require(claimed_->types.insert(type).second, "the type of scope " + type, "already has a handler");
        return topic;
    }

    static FiredDeadline read(const Event& event) {
        if (event.header(spi::deadline_format_header) != spi::deadline_format) {
            throw FormatError{"the deadline was scheduled by a later release: upgrade, then replay it"};
        }
        return {event,
                event.header(spi::deadline_name_header).value_or(""),
                {std::string{event.topic.substr(deadline_topic_prefix.size())}, std::string{event.key.value_or("")}}};
    }

    std::shared_ptr<Handlers> handlers_;
    Converter converter_;
    std::string route_;
    std::vector<std::string> types_;
    std::shared_ptr<Claimed> claimed_ = std::make_shared<Claimed>();
};

}  // namespace outbox
