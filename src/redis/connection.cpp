#include "connection.hpp"

#include <outbox/base/clock.hpp>
#include <outbox/service/backoff.hpp>
#include <outbox/util/entropy.hpp>

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>

namespace outbox::redis {
namespace {

void encode(const RedisWords& command, std::string& out) {
    std::vector<const char*> words(command.size());
    std::vector<std::size_t> sizes(command.size());
    std::ranges::transform(command, words.begin(), [](const auto& word) { return word.data(); });
    std::ranges::transform(command, sizes.begin(), [](const auto& word) { return word.size(); });
    char* bytes = nullptr;
    const auto size = redisFormatCommandArgv(&bytes, static_cast<int>(words.size()), words.data(), sizes.data());
    const std::unique_ptr<char, decltype(&redisFreeCommand)> owner{bytes, redisFreeCommand};
    if (size < 0) throw std::bad_alloc{};
    out.append(bytes, static_cast<std::size_t>(size));
}

}  // namespace

void pause(int failures, const std::stop_token& stop) {
    constexpr Backoff pace{.first = std::chrono::milliseconds{2}, .cap = std::chrono::milliseconds{250}, .jitter = 0.8};
    Signal stopped;
    const std::stop_callback wake{stop, [&] { stopped.raise(); }};
    stopped.wait_until(std::chrono::steady_clock::now() + pace.delay(failures, util::random_number()));
    if (stop.stop_requested()) throw StoreError{"interrupted by a stop"};
}

Connection::Connection(std::unique_ptr<Transport> transport, Endpoint endpoint, Duration first_timeout)
    : timeout{first_timeout}, transport_{std::move(transport)}, endpoint_{std::move(endpoint)} {}

std::vector<Reply> Connection::run(std::span<const RedisWords> commands, const std::stop_token& stop) {
    std::string request;
    std::vector<bool> wanted;
    bool in_multi = false;
    for (const auto& command : commands) {
        // Before MULTI, ASKING lasts to the EXEC.
        if (asking && !in_multi) {
            encode({"ASKING"}, request);
            wanted.push_back(false);
        }
        in_multi = command.front() == "MULTI" || (in_multi && command.front() != "EXEC");
        encode(command, request);
        wanted.push_back(true);
    }
    transport_->write(request, timeout, stop);
    std::vector<Reply> replies;
    for (const bool keep : wanted) {
        auto reply = receive(std::chrono::steady_clock::now() + timeout, stop);
        if (!reply) throw StoreError{fmt::format("Redis at {} did not answer within the timeout", endpoint_.text())};
        if (keep) replies.push_back(std::move(*reply));
    }
    for (std::size_t i = 0; i < replies.size(); ++i) {
        // By the time of a WAIT, the write before it has been applied.
        if (replies[i].is_error() && !commands[i].front().starts_with("WAIT")) check_redirection(replies[i]);
    }
    return replies;
}

void Connection::check_redirection(const Reply& reply) const {
    const auto text = reply.bytes();
    const auto what = "Redis: " + util::printable(text);
    if (slot && (text.starts_with("MOVED ") || text.starts_with("ASK "))) {
        const auto rest = text.substr(text.find(' ') + 1);
        if (number_in<std::int64_t>(rest.substr(0, rest.find(' '))) != slot) {
            throw StoreError{
                "Redis: CROSSSLOT a key is not in the outbox's slot, so nothing was written: give it the same hash "
                "tag"};
        }
        if (text.starts_with("MOVED ")) throw TryAgain{what};
        const auto address = rest.substr(rest.find(' ') + 1);
        const auto colon = address.rfind(':');
        throw TryAgain{what, Endpoint{colon == 0 ? endpoint_.host : std::string{address.substr(0, colon)},
                                      number_in<int>(address.substr(colon + 1)).value_or(0)}};
    }
    constexpr std::array passing{"READONLY", "MASTERDOWN", "LOADING", "CLUSTERDOWN", "TRYAGAIN", "BUSY ", "NOREPLICAS"};
    const auto starts = [&](std::string_view code) {
        return text.starts_with(code) ||
               text.starts_with(fmt::format("EXECABORT Transaction discarded because of: {}", code));
    };
    if (std::ranges::any_of(passing, starts)) throw TryAgain{what};
}

Reply Connection::try_eval(const std::string& script, std::span<const std::string> keys, RedisWords arguments,
                           const std::stop_token& stop) {
    auto& digest = digests_[&script];
    if (digest.empty()) {
        const RedisWords load{"SCRIPT", "LOAD", script};
        auto loaded = run({&load, 1}, stop).front();
        if (loaded.is_error()) return loaded;
        digest = loaded.text();
    }
    RedisWords command{"EVALSHA", digest, std::to_string(keys.size())};
    command.insert(command.end(), keys.begin(), keys.end());
    command.insert(command.end(), std::make_move_iterator(arguments.begin()), std::make_move_iterator(arguments.end()));
    auto reply = run({&command, 1}, stop).front();
    if (!reply.is_error() || !reply.bytes().starts_with("NOSCRIPT")) return reply;
    command[0] = "EVAL";
    command[1] = script;
    return run({&command, 1}, stop).front();
}

std::optional<Reply> Connection::receive(Cutoff deadline, const std::stop_token& stop) {
    while (true) {
        void* reply = nullptr;
        if (redisReaderGetReply(reader_.get(), &reply) != REDIS_OK) {
            throw StoreError{fmt::format("{} does not speak Redis's protocol: {}", endpoint_.text(),
                                         util::printable(reader_->errstr))};
        }
        if (reply != nullptr) return Reply{reply};
        const auto size = transport_->read(buffer_, deadline, stop);
        if (size == 0) return std::nullopt;
        if (size > bytes_allowed) throw RepliesTooLarge{"Redis's reply is larger than the memory for it"};
        bytes_allowed -= size;
        redisReaderFeed(reader_.get(), buffer_.data(), size);
        // A long reply may take its time, as long as it keeps coming.
        deadline = std::max(deadline, std::chrono::steady_clock::now() + timeout);
    }
}

bool Connection::usable() {
    try {
        return !receive({}, {});
    } catch (const StoreError&) {
        return false;
    }
}

}  // namespace outbox::redis
