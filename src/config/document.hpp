#pragma once

#include <outbox/config/section.hpp>

#include <nlohmann/json.hpp>

#include <filesystem>
#include <set>

namespace outbox::config {

/// Throws `ConfigError` if it cannot be read, or has over `limit` bytes.
std::string read_text(const std::filesystem::path& file, std::size_t limit);

/// Throws `ConfigError`, which names `option`.
std::string read_password(const std::string& option, const std::filesystem::path& file);

/// The one of `names` that is the fewest edits from `name`.
std::string nearest(std::string_view name, const std::set<std::string>& names);

/// A parsed file and the environment, with a record of which keys have been looked for.
class Document {
public:
    /// Throws `ConfigError`.
    Document(std::string_view text, std::map<std::string, std::string> overrides);

    [[nodiscard]] Section root() { return {*this, &root_, ""}; }

    /// An empty variable counts as unset.
    [[nodiscard]] std::optional<std::string> variable(const std::string& name) const;

    /// Notes `key` as valid in `object`, and returns its value unless that is missing or null.
    const nlohmann::json* look_up(const nlohmann::json* object, const std::string& key);

    /// Throws `ConfigError` for the first key that nobody has looked for.
    void refuse_unknown_keys() const { refuse_unknown_keys(root_, ""); }

    std::set<std::string> option_names;
    /// The password files that have been named, by the path of their option.
    std::map<std::string, std::string> password_files;

private:
    void refuse_unknown_keys(const nlohmann::json& object, const std::string& prefix) const;

    nlohmann::json root_;
    std::map<std::string, std::string> overrides_;
    std::map<const nlohmann::json*, std::set<std::string>> known_;
};

}  // namespace outbox::config
