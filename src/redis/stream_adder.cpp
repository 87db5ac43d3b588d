#include "stream_adder.hpp"

#include "stream_entry.hpp"
#include "stream_keys.hpp"

#include <outbox/util/entropy.hpp>

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>

namespace outbox::redis {
namespace {

/// Lua passes at most about 8,000 arguments in one call.
constexpr std::size_t most_script_words = 7000;
/// `XADD`, the stream and `*`.
constexpr std::ptrdiff_t words_before_fields = 3;

Refusal refusal_in(const Value& reply) {
    if (!reply.is_error()) return std::nullopt;
    const auto text = reply.bytes();
    if (text.starts_with("OOM") || text.starts_with("MISCONF")) throw StoreError{"Redis: " + util::printable(text)};
    return reply.text();
}

/// The first error among the transaction's replies and results, or else the reply to its `EXEC`.
Reply commit(Connection& connection, const StreamBatch& batch, const std::stop_token& stop) {
    const auto replies = connection.run(batch.transaction, stop);
    const auto refused = std::ranges::find_if(replies, &Reply::is_error);
    if (refused != replies.end()) return *refused;
    const auto& results = replies.back();
    for (const auto result : results.items()) {
        if (result.is_error()) return {result, results};
    }
    return results;
}

std::string missing_rights(const Value& denial, const std::string& stream) {
    return fmt::format(
        "stream {} has no fence, since for that the Redis user needs ~{} ~{} +evalsha +eval +script|load +time +hget "
        "+hgetall +hset +hdel +xadd +watch +unwatch +exists; grant them, or accept the risk of a late duplicate with "
        "\"fencing\" in waive: {}",
        util::quote(stream), stream, fences_key(stream), util::printable(denial.bytes()));
}

}  // namespace

StreamBatch::StreamBatch(std::string name, std::span<const Entry* const> entries, const StreamFields& fields)
    : stream{std::move(name)}, transaction{{"MULTI"}} {
    for (const auto* entry : entries)
        append_fields(transaction.emplace_back(RedisWords{"XADD", stream, "*"}), *entry, stream, fields);
    transaction.push_back({"EXEC"});
}

Refusal add_unfenced(Connection& connection, const StreamBatch& batch, const std::stop_token& stop) {
    return refusal_in(commit(connection, batch, stop));
}

Refusal FencedAdder::add(Connection& connection, const StreamBatch& batch, const std::stop_token& stop) {
    const auto now = std::chrono::steady_clock::now();
    std::string lack;
    if (const auto until = unfenced_until_.find(batch.stream); until == unfenced_until_.end() || now >= until->second) {
        const auto reply = add_fenced(connection, batch, stop);
        if (!reply.is_forbidden()) return refusal_in(reply);
        lack = missing_rights(reply, batch.stream);
    }
    check_lease();
    auto refusal = add_unfenced(connection, batch, stop);
    // If this is refused too, the fence may not have been the trouble.
    if (refusal || lack.empty()) return refusal;
    unfenced_until_[batch.stream] = now + std::chrono::minutes{1};
    if (logger_ != nullptr) logger_->warn("fencing", lack);
    return std::nullopt;
}

Reply FencedAdder::add_fenced(Connection& connection, const StreamBatch& batch, const std::stop_token& stop) {
    const auto key = fences_key(batch.stream);
    const bool fits_script =
        std::ranges::all_of(batch.transaction, [](const auto& words) { return words.size() <= most_script_words; });
    // A token is put back only with an answer. After any other end the request may still arrive, and must be shut out.
    auto token = std::exchange(tokens_[key], {});
    // A former owner's request for a token can arrive late too, and fence this session.
    for (int tries = 0; tries < 5; ++tries, token.clear()) {
        if (token.empty()) {
            check_lease();
            const auto arguments = [this] { return RedisWords{reader_, std::to_string(util::random_number())}; };
            auto issued = run(connection, scripts_.token, {&key, 1}, arguments, stop);
            if (issued.is_error()) return issued;
            token = issued.text();
        }
        check_lease();
        const auto reply = fits_script ? add_by_script(connection, batch, key, token, stop)
                                       : add_watching(connection, batch, key, token, stop);
        if (!reply) continue;
        tokens_[key] = token;
        return *reply;
    }
    throw StoreError{fmt::format(
        "Redis: another relay keeps fencing this one from stream {}: check that no copy of this store is relayed too",
        util::quote(batch.stream))};
}

Refusal examine_fencing(Connection& connection, const FenceScripts& scripts, const std::string& stream,
                        const std::stop_token& stop) {
    const auto reply = connection.try_eval(scripts.rights, RedisWords{stream, fences_key(stream)}, {}, stop);
    return reply.is_forbidden() ? missing_rights(reply, stream) : refusal_in(reply);
}

void FencedAdder::check_lease() const {
    if (!holds_lease_()) throw StoreError{"the relay's lease has ended, so it adds nothing more"};
}

Reply FencedAdder::run(Connection& connection, const FenceScripts::Script& script, std::span<const std::string> keys,
                       const std::function<RedisWords()>& arguments, const std::stop_token& stop) {
    auto reply = connection.try_eval(script.plain, keys, arguments(), stop);
    if (!reply.is_error()) allowance_.reset();
    if (!reply.is_error() || !reply.bytes().starts_with("OOM") || !allowance_.grants(connection, stop)) return reply;
    return connection.try_eval(script.past_limit, keys, arguments(), stop);
}

std::optional<Reply> FencedAdder::add_by_script(Connection& connection, const StreamBatch& batch,
                                                const std::string& key, const std::string& token,
                                                const std::stop_token& stop) {
    const auto arguments = [&] {
        RedisWords all{reader_, token};
        for (const auto& words : std::span{batch.transaction}.subspan(1, batch.transaction.size() - 2)) {
            all.push_back(std::to_string(std::ssize(words) - words_before_fields));
            all.insert(all.end(), words.begin() + words_before_fields, words.end());
        }
        return all;
    };
    auto reply = run(connection, scripts_.add, RedisWords{batch.stream, key}, arguments, stop);
    return reply.is_error() || reply.number() == 1 ? std::optional{std::move(reply)} : std::nullopt;
}

/// For entries with more fields than a script can add. It costs a round trip more.
std::optional<Reply> FencedAdder::add_watching(Connection& connection, const StreamBatch& batch, const std::string& key,
                                               const std::string& token, const std::stop_token& stop) const {
    // A command on both keys is refused while their slot is half moved.
    const std::array<RedisWords, 3> commands{{{"EXISTS", batch.stream, key}, {"WATCH", key}, {"HGET", key, reader_}}};
    const auto replies = connection.run(commands, stop);
    const auto refused = std::ranges::find_if(replies, &Reply::is_error);
    if (refused == replies.end() && replies.back().bytes() == token) {
        auto reply = commit(connection, batch, stop);
        return reply.is_nil() ? std::nullopt : std::optional{std::move(reply)};
    }
    if (!replies[1].is_error()) connection.call({"UNWATCH"}, stop);
    return refused == replies.end() ? std::nullopt : std::optional{*refused};
}

}  // namespace outbox::redis
