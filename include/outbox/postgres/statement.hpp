#pragma once

// Enqueueing through any PostgreSQL driver. Header-only: it needs neither libpqxx nor libpq.

#include <outbox/base/time.hpp>
#include <outbox/message/intake.hpp>
#include <outbox/message/message.hpp>
#include <outbox/message/uuid.hpp>
#include <outbox/postgres/schema_name.hpp>
#include <outbox/util/require.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace outbox {

struct PostgresWriterOptions {
    std::string schema = "outbox";
    std::size_t max_message_bytes = default_max_message_bytes;
    /// How long a `dedup_key` is remembered.
    Duration dedup_window = std::chrono::hours{24};
    /// Locks each message's topic and key until the transaction ends. For writers that hold no lock of
    /// their own on what the key stands for: it makes the order of delivery the order of commits.
    bool lock_key = false;
    /// Wakes a sleeping relay.
    bool notify = true;
    HeaderHook add_headers{};
};

/// SQL with `$1`, `$2`, ... and their values. Run it inside your transaction. It returns one value, or no rows.
struct PostgresStatement {
    struct Parameter {
        /// Absent is NULL.
        std::optional<std::string> value{};
        /// If true, bind it as `bytea` (binary format); otherwise as text.
        bool bytes = false;
    };

    std::string sql{};
    std::vector<Parameter> parameters{};
    /// One for each message. They stand unless a message repeats a `dedup_key`: see `ids_from`.
    std::vector<Uuid> ids{};

    /// The messages' ids, given the returned value as text (empty for NULL or no rows).
    [[nodiscard]] std::vector<Uuid> ids_from(std::string_view returned) const {
        if (returned.empty()) return ids;
        if (returned.size() + 1 != ids.size() * 37) throw FormatError{"that is not what this statement returns"};
        std::vector<Uuid> stored;
        stored.reserve(ids.size());
        for (std::size_t i = 0; i < ids.size(); ++i) stored.push_back(Uuid::parse(returned.substr(i * 37, 36)));
        return stored;
    }
};

/// Validates messages and builds the statements that enqueue them. Immutable, so threads can share one.
class PostgresStatements {
public:
    /// Throws `ConfigError`.
    explicit PostgresStatements(PostgresWriterOptions options = {})
        : options_{std::move(options)},
          schema_{quote_postgres_schema(options_.schema)},
          append_{util::cat("CALL ", schema_, ".append($1, $2, $3, $4, $5, ", options_.notify ? "true)" : "false)")},
          intake_{options_.max_message_bytes, options_.add_headers} {
        util::require_duration(options_.dedup_window, "dedup_window");
    }

    /// Throws `InvalidMessage`.
    [[nodiscard]] PostgresStatement enqueue(const Message& given) const {
        if (given.due || given.expires) return enqueue_many({&given, 1});
        std::vector<Message> changed;
        const auto accepted = intake_.accept({&given, 1}, changed);
        const Message& message = accepted.front();
        const auto id = Uuid::generate();
        std::string headers;
        spi::append_stored_headers(message, headers);
        PostgresStatement statement{.ids = {id}};
        auto& parameters = statement.parameters;
        // A list would copy each value twice.
        parameters.reserve(7);
        parameters.push_back({id.text()});
        parameters.push_back({message.topic});
        parameters.push_back({message.key, true});
        parameters.push_back({message.payload, true});
        parameters.push_back({std::move(headers), true});
        if (message.dedup_key || options_.lock_key) {
            statement.sql = util::cat("SELECT ", schema_, ".append_admitted($1::uuid, $2, $3, $4, $5, ", flags(),
                                      ", $6, $7::interval)");
            parameters.insert(parameters.end(), {{message.dedup_key, true}, {window()}});
        } else {
            statement.sql = append_;
        }
        return statement;
    }

    /// Keeps their order. If one is invalid, throws `InvalidMessage`.
    [[nodiscard]] PostgresStatement enqueue_many(std::span<const Message> messages) const {
        std::vector<Message> changed;
        return batch(intake_.accept(messages, changed));
    }

    /// Throws `InvalidMessage`, as do all below. The deadline's id is the statement's only one.
    [[nodiscard]] PostgresStatement schedule(const Deadline& deadline) const { return schedule_many({&deadline, 1}); }

    [[nodiscard]] PostgresStatement schedule_many(std::span<const Deadline> deadlines) const {
        return batch(intake_.accept(deadlines));
    }

    /// For a scheduled message or a deadline. The statement returns true if it will never be sent.
    [[nodiscard]] PostgresStatement cancel(const Uuid& id) const { return call("cancel($1::uuid)", {{id.text()}}); }

    /// For the deadlines of that name, in one scope or in all. The statement returns how many will never fire.
    [[nodiscard]] PostgresStatement cancel_all(const std::string& name, const std::optional<Scope>& scope = {}) const {
        spi::validate_deadline(name, scope);
        auto statement = call("cancel_all($1, $2, $3)", {{name}, {}, {std::nullopt, true}});
        if (scope) {
            statement.parameters[1].value = scope->type;
            statement.parameters[2].value = scope->id;
        }
        return statement;
    }

    /// The statement returns false if the message is no longer scheduled.
    [[nodiscard]] PostgresStatement reschedule(const Uuid& id, const Due& due) const {
        return call(util::cat("reschedule($1::uuid, ", schema_, ".due_time($2), notify => ",
                              options_.notify ? "true)" : "false)"),
                    {{id.text()}, {due.text()}});
    }

    /// The inbox. The statement returns true the first time that `handler` sees `id`, which is any bytes.
    [[nodiscard]] PostgresStatement receive(const std::string& handler, const std::string& id) const {
        if (!spi::is_legal_name(handler))
            throw InvalidMessage{util::cat("the handler's name ", util::quote(handler), " ", spi::name_rule)};
        if (id.empty() || id.size() > 1024) throw InvalidMessage{"an id for the inbox must be 1 to 1024 bytes"};
        return call("receive($1, $2::bytea)", {{handler}, {id, true}});
    }

private:
    [[nodiscard]] PostgresStatement call(std::string_view function,
                                         std::vector<PostgresStatement::Parameter> parameters) const {
        return {util::cat("SELECT ", schema_, ".", function), std::move(parameters)};
    }

    [[nodiscard]] PostgresStatement batch(std::span<const Message> messages) const {
        auto statement =
            call(util::cat("append_many($1::bytea, $2::text[], $3::int[], $4::int[], $5::int[], $6::int[], ",
                           "$7::int[], $8::text[], $9::text[], ", flags(), ", $10::interval)"),
                 {});
        if (std::ranges::any_of(messages, [](const Message& one) { return one.expires.has_value(); }))
            statement.sql += util::cat(" FROM ", schema_, ".require_expiry()");
        statement.ids = Uuid::generate(messages.size());
        std::string packed;
        packed.reserve(spi::Intake::weigh(messages));
        Array topics;
        Array starts;
        Array keys;
        Array payloads;
        Array headers;
        Array dedup_keys;
        Array dues;
        Array names;
        const auto pack = [&](Array& sizes, const std::optional<std::string>& part) {
            sizes.add(part ? std::to_string(part->size()) : "");
            if (part) packed += *part;
        };
        for (std::size_t i = 0; i < messages.size(); ++i) {
            const Message& message = messages[i];
            topics.add_name(message.topic);
            dues.add(message.due ? message.due->text() : "");
            names.add_name(spi::deadline_name_of(message));
            starts.add(std::to_string(packed.size() + 1));
            packed.append(statement.ids[i].bytes.begin(), statement.ids[i].bytes.end());
            pack(keys, message.key);
            pack(payloads, message.payload);
            const auto before = packed.size();
            spi::append_stored_headers(message, packed);
            headers.add(std::to_string(packed.size() - before));
            pack(dedup_keys, message.dedup_key);
        }
        statement.parameters.push_back({std::move(packed), true});
        for (const auto* array : {&topics, &starts, &keys, &payloads, &headers, &dedup_keys, &dues, &names}) {
            statement.parameters.push_back({array->literal()});
        }
        statement.parameters.push_back({window()});
        return statement;
    }

    struct Array {
        std::string items;
        bool all_null = true;

        /// An empty item is NULL.
        void add(std::string_view item) {
            if (!items.empty()) items += ',';
            items += item.empty() ? "NULL" : item;
            all_null = all_null && item.empty();
        }
        /// A legal name needs no escaping, but the name NULL needs the quotes.
        void add_name(std::string_view name) { add(name.empty() ? "" : util::cat("\"", name, "\"")); }
        [[nodiscard]] std::optional<std::string> literal() const {
            return all_null ? std::nullopt : std::optional{'{' + items + '}'};
        }
    };

    [[nodiscard]] std::string flags() const {
        return util::cat(options_.notify ? "true" : "false", options_.lock_key ? ", true" : ", false");
    }

    [[nodiscard]] std::string window() const {
        const auto milliseconds = options_.dedup_window / std::chrono::milliseconds{1};
        constexpr std::int64_t hour = 3'600'000;
        return util::cat(milliseconds / hour, " hours ", milliseconds % hour, " milliseconds");
    }

    PostgresWriterOptions options_;
    std::string schema_;
    std::string append_;
    spi::Intake intake_;
};

}  // namespace outbox
