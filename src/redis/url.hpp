#pragma once

#include <outbox/base/credentials.hpp>
#include <outbox/message/message.hpp>
#include <outbox/util/require.hpp>

#include <algorithm>
#include <charconv>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

namespace outbox::redis {

struct Endpoint {
    std::string host;
    int port = 6379;

    friend bool operator==(const Endpoint&, const Endpoint&) = default;

    [[nodiscard]] std::string text() const { return util::cat(host, ":", port); }
};

/// The whole text as a number.
template <class Number>
std::optional<Number> number_in(std::string_view text, int base = 10) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
    return error == std::errc{} && end == text.data() + text.size() ? std::optional{number} : std::nullopt;
}

struct Url {
    bool tls = false;
    Credentials credentials;
    std::vector<Endpoint> seeds;
    unsigned database = 0;

    /// Throws `ConfigError`, which never quotes `text`: it may hold a password.
    explicit Url(std::string_view text) : tls{text.starts_with("rediss://")} {
        check(tls || text.starts_with("redis://"));
        text.remove_prefix(text.find("//") + 2);
        if (const auto at = text.rfind('@'); at != std::string_view::npos) {
            const auto login = text.substr(0, at);
            const auto colon = login.find(':');
            // With no colon it is a password, as redis-cli reads it.
            credentials = {colon == std::string_view::npos ? "" : unescape(login.substr(0, colon)),
                           unescape(login.substr(colon + 1))};
            text.remove_prefix(at + 1);
        }
        const auto slash = std::min(text.find('/'), text.size());
        if (slash + 1 < text.size()) database = checked(number_in<unsigned>(text.substr(slash + 1)));
        for (const auto part : std::views::split(text.substr(0, slash), ','))
            seeds.push_back(endpoint({part.begin(), part.end()}));
        check(!seeds.empty());
    }

private:
    static void check(bool holds) {
        util::require(holds, "url", "must look like redis://user:password@host:6379/0, or rediss:// for TLS");
    }

    template <class Value>
    static Value checked(std::optional<Value> value) {
        check(value.has_value());
        return value.value_or(Value{});
    }

    static std::string unescape(std::string_view text) {
        std::string out;
        for (std::size_t i = 0; i < text.size(); i += text[i] == '%' ? 3U : 1U) {
            check(text[i] != '%' || i + 2 < text.size());
            out += text[i] == '%' ? static_cast<char>(checked(number_in<unsigned char>(text.substr(i + 1, 2), 16)))
                                  : text[i];
        }
        return out;
    }

    static Endpoint endpoint(std::string_view text) {
        Endpoint found;
        if (const auto colon = text.rfind(':'); colon != std::string_view::npos && !text.ends_with(']')) {
            found.port = checked(number_in<std::uint16_t>(text.substr(colon + 1)));
            text = text.substr(0, colon);
        }
        const bool bracketed = text.starts_with('[') && text.ends_with(']');
        found.host = bracketed ? text.substr(1, text.size() - 2) : text;
        check(!found.host.empty() && found.port > 0 && std::ranges::all_of(found.host, [&](char c) {
            return spi::is_name_character(c) || (bracketed && c == ':');
        }));
        return found;
    }
};

}  // namespace outbox::redis
