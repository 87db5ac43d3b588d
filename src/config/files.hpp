#pragma once

#include <filesystem>
#include <string>

namespace outbox::config {

/// Throws `ConfigError` if the file cannot be read, or has over `limit` bytes.
std::string read_text(const std::filesystem::path& file, std::size_t limit);

/// Throws a `ConfigError` that names `option`.
std::string read_password(const std::string& option, const std::filesystem::path& file);

}  // namespace outbox::config
