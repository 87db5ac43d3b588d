#pragma once

// Enqueueing through any PostgreSQL driver. Header-only: it needs neither libpqxx nor libpq.

#include <outbox/detail/require.hpp>
#include <outbox/message.hpp>
#include <outbox/postgres/schema_name.hpp>
#include <outbox/time.hpp>
#include <outbox/uuid.hpp>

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
    /// Wakes a sleeping relay. Turn it off for two-phase commit: a transaction that notified cannot be prepared.
    bool notify = true;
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
    /// The most that one call takes, counting 64 bytes a message beside its size and topic.
    static constexpr std::size_t max_batch_bytes = std::size_t{256} << 20U;

    /// Throws `ConfigError`.
    explicit PostgresStatements(PostgresWriterOptions options = {})
        : options_{std::move(options)}, schema_{detail::quoted_schema(options_.schema)} {
        detail::require(options_.max_message_bytes >= 1 && options_.max_message_bytes <= max_batch_bytes / 2,
                        "max_message_bytes", "must be from 1 byte to 128 MiB");
        detail::require_duration(options_.dedup_window, "dedup_window");
    }

    /// Throws `InvalidMessage`.
    [[nodiscard]] PostgresStatement enqueue(const Message& message) const {
        validate(message, options_.max_message_bytes);
        const auto id = Uuid::generate();
        std::string headers;
        encode_headers(message.headers, headers);
        PostgresStatement statement{.ids = {id}};
        auto& parameters = statement.parameters;
        parameters = {{id.text()}, {message.topic}, {message.key, true}, {message.payload, true}, {headers, true}};
        if (message.dedup_key || options_.lock_key) {
            statement.sql = detail::cat("SELECT ", schema_, ".append_admitted($1::uuid, $2, $3, $4, $5, ", flags(),
                                        ", $6, $7::interval)");
            parameters.insert(parameters.end(), {{message.dedup_key, true}, {window()}});
        } else {
            statement.sql =
                detail::cat("CALL ", schema_, ".append($1, $2, $3, $4, $5, ", options_.notify ? "true)" : "false)");
        }
        return statement;
    }

    /// Keeps their order. If one is invalid, throws `InvalidMessage`.
    [[nodiscard]] PostgresStatement enqueue_many(std::span<const Message> messages) const {
        std::size_t total = 0;
        for (const auto& message : messages) {
            validate(message, options_.max_message_bytes);
            total += 64 + size_of(message) + message.topic.size() + (message.dedup_key ? message.dedup_key->size() : 0);
            if (total > max_batch_bytes) throw InvalidMessage{"a batch is over 256 MiB: enqueue it in several calls"};
        }
        PostgresStatement statement{
            .sql =
                detail::cat("SELECT ", schema_, ".append_many($1::bytea, $2::text[], $3::int[], $4::int[], $5::int[], ",
                            "$6::int[], $7::int[], ", flags(), ", $8::interval)"),
            .ids = Uuid::generate(messages.size())};
        std::string packed;
        packed.reserve(total);
        Array topics;
        Array starts;
        Array keys;
        Array payloads;
        Array headers;
        Array dedup_keys;
        const auto pack = [&](Array& sizes, const std::optional<std::string>& part) {
            sizes.add(part ? std::to_string(part->size()) : "NULL");
            if (part) packed += *part;
        };
        for (std::size_t i = 0; i < messages.size(); ++i) {
            const Message& message = messages[i];
            // A valid topic needs no escaping, but one named NULL needs the quotes.
            topics.add('"' + message.topic + '"');
            starts.add(std::to_string(packed.size() + 1));
            packed.append(statement.ids[i].bytes.begin(), statement.ids[i].bytes.end());
            pack(keys, message.key);
            pack(payloads, message.payload);
            const auto before = packed.size();
            encode_headers(message.headers, packed);
            headers.add(std::to_string(packed.size() - before));
            pack(dedup_keys, message.dedup_key);
        }
        statement.parameters.push_back({std::move(packed), true});
        for (const auto* array : {&topics, &starts, &keys, &payloads, &headers}) {
            statement.parameters.push_back({array->literal()});
        }
        const bool deduplicates = std::ranges::any_of(messages, [](const auto& one) { return !!one.dedup_key; });
        statement.parameters.push_back({deduplicates ? std::optional{dedup_keys.literal()} : std::nullopt});
        statement.parameters.push_back({window()});
        return statement;
    }

private:
    struct Array {
        std::string items;

        void add(std::string_view item) { (items += items.empty() ? "" : ",") += item; }
        [[nodiscard]] std::string literal() const { return '{' + items + '}'; }
    };

    [[nodiscard]] std::string flags() const {
        return detail::cat(options_.notify ? "true" : "false", options_.lock_key ? ", true" : ", false");
    }

    [[nodiscard]] std::string window() const {
        const auto milliseconds = options_.dedup_window / std::chrono::milliseconds{1};
        constexpr std::int64_t hour = 3'600'000;
        return detail::cat(milliseconds / hour, " hours ", milliseconds % hour, " milliseconds");
    }

    PostgresWriterOptions options_;
    std::string schema_;
};

}  // namespace outbox
