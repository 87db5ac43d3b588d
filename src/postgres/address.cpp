#include "address.hpp"

#include <outbox/detail/require.hpp>

#include <libpq-fe.h>

#include <algorithm>
#include <memory>

namespace outbox::postgres {

Address::Address(const std::string& url, std::string_view field)
    : settings_{{"fallback_application_name", "outbox"}, {"target_session_attrs", "read-write"}} {
    detail::require(!url.empty(), field, "must be set, as in postgresql://user@host/database");
    const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> parsed{PQconninfoParse(url.c_str(), nullptr),
                                                                              PQconninfoFree};
    for (const auto* option = parsed.get(); option != nullptr && option->keyword != nullptr; ++option) {
        if (option->val != nullptr) settings_[option->keyword] = option->val;
    }
    settings_["client_encoding"] = "UTF8";
    // Part of a password with a bare '@' or '/' would land in the host or port, and from there in an error.
    const auto value = [&](const char* key) { return settings_.contains(key) ? settings_[key] : std::string{}; };
    detail::require(parsed && value("host").find('@', 1) == std::string::npos &&
                        value("port").find_first_not_of("0123456789,") == std::string::npos,
                    field,
                    "is not a PostgreSQL URL or keyword string; percent-encode special characters in a password");
}

Address::Settings Address::settings(std::size_t rotations, const CredentialProvider& credentials) const {
    auto settings = settings_;
    if (credentials) {
        const auto [user, password] = credentials();
        if (!user.empty()) settings["user"] = user;
        settings["password"] = password;
    }
    for (auto& [key, list] : settings) {
        if (key != "host" && key != "hostaddr" && key != "port") continue;
        const auto items = static_cast<std::size_t>(std::ranges::count(list, ',')) + 1;
        for (std::size_t i = 0; i < rotations % items; ++i) {
            const auto comma = list.find(',');
            list = list.substr(comma + 1) + ',' + list.substr(0, comma);
        }
    }
    return settings;
}

}  // namespace outbox::postgres
