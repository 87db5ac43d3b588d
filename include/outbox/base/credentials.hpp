#pragma once

#include <functional>
#include <string>

namespace outbox {

struct Credentials {
    /// If empty, the configured user stays.
    std::string user{};
    std::string password{};
};

/// Called before each new connection, from the library's threads and possibly from several at once, so
/// that passwords can rotate. If it throws, that connection attempt fails and the text is logged.
using CredentialProvider = std::function<Credentials()>;

}  // namespace outbox
