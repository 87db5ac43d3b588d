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

/// Reads `4096`, `64KB` (of 1000) or `1MiB` (of 1024).
std::size_t parse_size(std::string_view text, std::string_view field);

class Document;

/// One object of the configuration. A value comes from the environment if it is set there, else from the file;
/// otherwise `into` keeps its default. Reading a key is what makes it a valid one. Calls throw `ConfigError`.
class Section {
public:
    Section(Document& document, const nlohmann::json* object, std::string path)
        : document_{&document}, object_{object}, path_{std::move(path)} {}

    [[nodiscard]] Section child(const std::string& key) const;

    /// The keys of a section whose names are the user's.
    [[nodiscard]] std::vector<std::string> names() const;

    /// Each is true if a value was given.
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
        if (Value value{}; read(key, value)) into = value;
    }

    template <class Value>
    void read_choice(const std::string& key, Value& into,
                     const std::map<std::string, std::type_identity_t<Value>>& choices) const {
        std::vector<std::string> words;
        words.reserve(choices.size());
        for (const auto& [word, value] : choices) words.push_back(word);
        if (const auto word = choose(key, words)) into = choices.at(*word);
    }

    /// One of `words`, if a value was given.
    [[nodiscard]] std::optional<std::string> choose(const std::string& key,
                                                    const std::vector<std::string>& words) const;

    /// From `user`, and `password` or `password_file`, which is read on each connect. Null if there is no password.
    [[nodiscard]] CredentialProvider credentials(const std::string& key_prefix = "") const;

    /// Such as `relay.batch_size`.
    [[nodiscard]] std::string path_of(const std::string& key) const { return path_.empty() ? key : path_ + '.' + key; }

    /// Such as `OUTBOX_RELAY_BATCH_SIZE`.
    [[nodiscard]] std::string variable_of(const std::string& key) const;

private:
    struct Given;

    [[nodiscard]] std::optional<Given> find(const std::string& key) const;

    Document* document_;
    /// Null if the file has no such object.
    const nlohmann::json* object_;
    std::string path_;
};

/// Tells the configuration how to make one kind of backend or publisher.
template <class Product>
struct Factory {
    using Make = std::function<std::shared_ptr<Product>()>;

    /// Its section, and its value for `backend` or `publisher`.
    std::string name;
    /// The key without which it is not configured.
    std::string address_key;
    /// Reads every key that it knows, whether or not it will be used.
    std::function<Make(const Section&)> read;
};

}  // namespace outbox::config
