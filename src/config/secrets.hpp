#pragma once

// Hides the secrets in the values of options, for showing them.

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

namespace outbox::config {

inline constexpr std::string_view hidden = "(hidden)";

/// Where the first of `words` is in the text, in any case.
inline std::size_t find_any(std::string text, std::initializer_list<std::string_view> words) {
    for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    auto first = std::string::npos;
    for (const auto word : words) first = std::min(first, text.find(word));
    return first;
}

/// For the name of an option, or of a client library's setting.
inline bool names_secret(const std::string& name) {
    if (name.ends_with("_file") || name.ends_with(".location")) return false;
    return find_any(name, {"pass", "secret", "token", "jaas", "pem", "assertion", "oauthbearer.config", "private"}) !=
           std::string::npos;
}

/// For a URL or a keyword string. A password may hold any character and be badly escaped, so this hides too much rather
/// than parse.
inline std::string without_secrets(const std::string& address) {
    const auto scheme = address.find("://");
    const auto start = scheme == std::string::npos ? 0 : scheme + 3;
    const auto at = address.rfind('@');
    const auto colon = address.find(':', start);
    const auto login = at == std::string::npos || at < start ? std::string::npos : colon < at ? colon + 1 : start;
    const auto rest = find_any(address, {"password", "secret", "scram_", "%"});
    if (login == std::string::npos || (rest != std::string::npos && rest <= at))
        return rest == std::string::npos ? address : address.substr(0, std::min(login, rest)).append(hidden);
    return address.substr(0, login).append(hidden) + without_secrets(address.substr(at + 1)).insert(0, "@");
}

}  // namespace outbox::config
