#pragma once

#include <outbox/config/section.hpp>

#include <nlohmann/json.hpp>

#include <set>

namespace outbox::config {

/// A parsed file and the environment, with a record of which keys have been looked for.
class Document {
public:
    /// Throws `ConfigError`.
    Document(std::string_view text, std::map<std::string, std::string> overrides);

    [[nodiscard]] Section root() { return {*this, &root_, ""}; }

    /// An empty variable counts as unset.
    [[nodiscard]] std::optional<std::string> variable(const std::string& name) const;

    /// Records that `key` is valid in `object`. Returns the key's value, or null if the value is missing or null.
    const nlohmann::json* look_up(const nlohmann::json* object, const std::string& key);

    /// Throws `ConfigError` for the first key that nobody has looked for.
    void refuse_unknown_keys() const { refuse_unknown_keys(root_, ""); }

    /// Throws `ConfigError` for a variable that is spelt almost like an option's. Returns the other variables that
    /// start with `OUTBOX_` and that nobody has looked for, which may be the application's own.
    [[nodiscard]] std::set<std::string> check_variables() const;

    /// Every option that has been read, by its path.
    std::map<std::string, OptionValue> options;
    /// The password files that have been named, by the path of their option.
    std::map<std::string, std::string> password_files;

private:
    void refuse_unknown_keys(const nlohmann::json& object, const std::string& prefix) const;

    nlohmann::json root_;
    std::map<std::string, std::string> overrides_;
    std::map<const nlohmann::json*, std::set<std::string>> known_;
};

}  // namespace outbox::config
