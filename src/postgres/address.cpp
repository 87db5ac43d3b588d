#include "address.hpp"

#include <outbox/util/require.hpp>

#include <netdb.h>

#include <algorithm>
#include <array>
#include <memory>
#include <ranges>

namespace outbox::postgres {
namespace {

using OptionList = std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)>;

constexpr std::array<std::pair<const char*, std::string Endpoint::*>, 3> endpoint_settings{
    {{"host", &Endpoint::host}, {"hostaddr", &Endpoint::ip}, {"port", &Endpoint::port}}};

void copy_options(const OptionList& options, Address::Settings& settings) {
    for (const auto* option = options.get(); option != nullptr && option->keyword != nullptr; ++option) {
        if (option->val != nullptr) settings[option->keyword] = option->val;
    }
}

/// One endpoint for each host in the comma-separated lists. A single port applies to every host.
std::vector<Endpoint> listed_endpoints(Address::Settings settings) {
    std::vector<Endpoint> endpoints(1);
    for (const auto& [key, part] : endpoint_settings) {
        std::size_t index = 0;
        for (const auto item : std::views::split(settings[key], ',')) {
            if (index == endpoints.size()) endpoints.emplace_back();
            endpoints[index++].*part = {item.begin(), item.end()};
        }
    }
    if (const auto& port = settings["port"]; port.find(',') == std::string::npos) {
        for (auto& endpoint : endpoints) endpoint.port = port;
    }
    return endpoints;
}

/// One endpoint for each IP address of the host. A Unix socket is returned unchanged. So is a name that does not
/// resolve, which libpq then reports.
std::vector<Endpoint> resolved(const Endpoint& endpoint) {
    const auto& name = endpoint.ip.empty() ? endpoint.host : endpoint.ip;
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    const bool is_socket = name.empty() || name.starts_with('/') || name.starts_with('@');
    if (is_socket || getaddrinfo(name.c_str(), nullptr, &hints, &first) != 0) return {endpoint};
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner{first, freeaddrinfo};
    std::vector<Endpoint> endpoints;
    for (const auto* found = first; found != nullptr; found = found->ai_next) {
        std::array<char, NI_MAXHOST> ip{};
        if (getnameinfo(found->ai_addr, found->ai_addrlen, ip.data(), ip.size(), nullptr, 0, NI_NUMERICHOST) == 0) {
            endpoints.push_back({.host = endpoint.host, .ip = ip.data(), .port = endpoint.port});
        }
    }
    return endpoints;
}

/// The place of `endpoint` among those that libpq reported, counting from 1. Zero if it is not among them.
std::size_t place_among(const std::vector<Endpoint>& reported, const Endpoint& endpoint) {
    const auto found = std::ranges::find_if(reported, [&](const Endpoint& other) {
        const bool same_host = endpoint.ip.empty() ? endpoint.host == other.host : endpoint.ip == other.ip;
        return same_host && (endpoint.port.empty() || endpoint.port == other.port);
    });
    return found == reported.end() ? 0 : static_cast<std::size_t>(found - reported.begin()) + 1;
}

}  // namespace

Address::Address(const std::string& url, std::string_view field)
    : settings_{{"fallback_application_name", "outbox"}, {"target_session_attrs", "read-write"}} {
    util::require(!url.empty(), field, "must be set, as in postgresql://user@host/database");
    const OptionList parsed{PQconninfoParse(url.c_str(), nullptr), PQconninfoFree};
    copy_options(parsed, settings_);
    settings_["client_encoding"] = "UTF8";
    // Part of a password with a bare '@' or '/' would land in the host or port, and from there in an error.
    const auto value = [&](const char* key) { return settings_.contains(key) ? settings_[key] : std::string{}; };
    util::require(parsed && value("host").find('@', 1) == std::string::npos &&
                      value("port").find_first_not_of("0123456789,") == std::string::npos,
                  field, "is not a PostgreSQL URL or keyword string; percent-encode special characters in a password");
}

Address::Settings Address::settings(const CredentialProvider& credentials) const {
    auto settings = settings_;
    if (credentials) {
        const auto [user, password] = credentials();
        if (!user.empty()) settings["user"] = user;
        settings["password"] = password;
    }
    return settings;
}

std::optional<Address::Settings> Address::ordered(Settings settings, const std::vector<Endpoint>& left_out) const {
    std::unique_lock lock{mutex_};
    if (silent_.empty()) return settings;
    const auto silent = silent_;
    const auto listed = listed_;
    lock.unlock();

    std::vector<Endpoint> endpoints;
    for (const auto& one : listed) std::ranges::copy(resolved(one), std::back_inserter(endpoints));
    std::erase_if(endpoints, [&](const Endpoint& one) { return place_among(left_out, one) > 0; });
    if (endpoints.empty()) return std::nullopt;
    std::ranges::stable_sort(endpoints, {}, [&](const Endpoint& one) { return place_among(silent, one); });
    for (const auto& [key, part] : endpoint_settings) {
        auto& list = settings[key] = "";
        for (const auto& one : endpoints) list += one.*part + ',';
        list.pop_back();
    }
    return settings;
}

Endpoint Address::note_silence(PGconn* connection) {
    Endpoint endpoint{.host = PQhost(connection), .ip = PQhostaddr(connection), .port = PQport(connection)};
    const std::scoped_lock lock{mutex_};
    if (silent_.empty()) {
        Settings completed;
        copy_options({PQconninfo(connection), PQconninfoFree}, completed);
        listed_ = listed_endpoints(std::move(completed));
    }
    std::erase(silent_, endpoint);
    silent_.push_back(endpoint);
    return endpoint;
}

}  // namespace outbox::postgres
