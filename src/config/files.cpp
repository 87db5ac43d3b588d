#include "files.hpp"

#include <outbox/util/require.hpp>

#include <spdlog/fmt/fmt.h>

#include <fstream>

namespace outbox::config {

std::string read_text(const std::filesystem::path& file, std::size_t limit) {
    std::ifstream in{file, std::ios::binary};
    std::string text(limit + 1, '\0');
    in.read(text.data(), std::ssize(text));
    util::require(in.is_open() && !in.bad(), util::quote(file.string()),
                  "cannot be read: " + std::generic_category().message(errno));
    text.resize(static_cast<std::size_t>(in.gcount()));
    util::require(text.size() <= limit, util::quote(file.string()),
                  fmt::format("is over the limit of {} bytes", limit));
    return text;
}

std::string read_password(const std::string& option, const std::filesystem::path& file) try {
    auto text = read_text(file, 65536);
    // Editors add a byte order mark and a final newline, and neither is part of the password.
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    text.erase(text.find_last_not_of("\r\n") + 1);
    return text;
} catch (const ConfigError& error) {
    throw ConfigError{fmt::format("{}: {}", option, error.what())};
}

}  // namespace outbox::config
