#pragma once

#include <outbox/base/credentials.hpp>
#include <outbox/util/require.hpp>

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace outbox::config {

/// Reads `250ms`, `1.5s`, `1h 30m` or `7d`. Throws `ConfigError` naming `field`.
Duration parse_duration(std::string_view text, std::string_view field);

/// In the largest unit that gives a whole number, as `parse_duration` reads it.
std::string format_duration(Duration time);

/// Reads `4096`, `64KB` (powers of 1000) or `1MiB` (powers of 1024). Throws `ConfigError` naming `field`.
std::size_t parse_size(std::string_view text, std::string_view field);

/// The environment variable for an option: `relay.batch_size` gives `OUTBOX_RELAY_BATCH_SIZE`.
std::string variable_name(std::string_view path);

/// An option as it is in force.
struct OptionValue {
    /// With any secret hidden. Absent if the option has no value.
    std::optional<std::string> value{};
    /// `default`, `file`, or the name of a variable.
    std::string origin{};
};

class Document;

/// One object of the configuration. A value comes from the environment if it is set there, else from the file;
/// otherwise `into` keeps its default. A key in the file that nobody reads is an error. Calls throw `ConfigError`.
class Section {
public:
    Section(Document& document, const nlohmann::json* object, std::string path)
        : document_{&document}, object_{object}, path_{std::move(path)} {}

    [[nodiscard]] Section child(const std::string& key) const;

    /// The keys of an object in which the user chooses the names, such as `routes`.
    [[nodiscard]] std::vector<std::string> names() const;

    /// Accepts every key of this object without reading it.
    void skip() const;

    /// Each returns true if a value was given.
    bool read(const std::string& key, std::string& into) const;
    bool read(const std::string& key, bool& into) const;
    bool read(const std::string& key, int& into) const;
    bool read(const std::string& key, std::size_t& into) const;
    bool read(const std::string& key, double& into) const;
    bool read(const std::string& key, Duration& into) const;
    bool read(const std::string& key, std::vector<std::string>& into) const;
    bool read(const std::string& key, std::map<std::string, std::string>& into) const;
    bool read_size(const std::string& key, std::size_t& into) const;

    template <class Value>
    void read(const std::string& key, std::optional<Value>& into) const {
        if (Value value{}; read(key, value)) {
            into = value;
        } else {
            show(key, std::nullopt);
        }
    }

    template <class Value>
    void read_choice(const std::string& key, Value& into,
                     const std::map<std::string, std::type_identity_t<Value>>& choices) const {
        std::vector<std::string> words;
        words.reserve(choices.size());
        for (const auto& [word, value] : choices) words.push_back(word);
        if (const auto word = choose(key, words)) into = choices.at(*word);
        for (const auto& [word, value] : choices) {
            if (value == into) show(key, word);
        }
    }

    /// One of `words`, if a value was given.
    [[nodiscard]] std::optional<std::string> choose(const std::string& key,
                                                    const std::vector<std::string>& words) const;

    /// Reads `user`, and `password` or `password_file`. The file is read on each connect. Null if there is no password.
    [[nodiscard]] CredentialProvider credentials(const std::string& key_prefix = "") const;

    /// Says what value is in force for a key that has been read.
    void show(const std::string& key, std::optional<std::string> value) const;

    /// Such as `relay.batch_size`.
    [[nodiscard]] std::string path_of(const std::string& key) const { return path_.empty() ? key : path_ + '.' + key; }

    /// Such as `OUTBOX_RELAY_BATCH_SIZE`.
    [[nodiscard]] std::string variable_of(const std::string& key) const { return variable_name(path_of(key)); }

private:
    struct Setting;

    [[nodiscard]] std::optional<Setting> find(const std::string& key) const;

    Document* document_;
    /// Null if the file has no such object.
    const nlohmann::json* object_;
    std::string path_;
};

}  // namespace outbox::config
