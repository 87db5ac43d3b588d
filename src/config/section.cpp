#include "document.hpp"
#include "files.hpp"
#include "secrets.hpp"
#include "units.hpp"

#include <outbox/message/message.hpp>
#include <outbox/util/spelling.hpp>

#include <spdlog/fmt/fmt.h>

#include <array>
#include <ranges>

namespace outbox::config {

using nlohmann::json;

/// A value from the file, or the text of a variable.
struct Section::Setting {
    /// The path, or the variable's name.
    std::string source;
    json value;
    bool from_environment;

    void expect(bool holds, std::string_view rule) const { util::require(holds, source, rule); }

    /// A variable's text is parsed as JSON, so that `true` is a boolean and `20` is a number.
    [[nodiscard]] json typed() const {
        return from_environment ? json::parse(value.get<std::string>(), nullptr, false) : value;
    }

    /// The value as it was written, without quotes.
    [[nodiscard]] std::string spelling() const { return value.is_string() ? value.get<std::string>() : value.dump(); }

    [[nodiscard]] std::string text(const json& part, std::string_view rule) const {
        expect(part.is_string(), rule);
        expect(part.get_ref<const std::string&>().find('\0') == std::string::npos, "must not hold NUL");
        return part;
    }

    [[nodiscard]] std::vector<std::string> list() const {
        std::vector<std::string> items;
        if (from_environment) {
            auto all = value.get<std::string>();
            std::erase(all, ' ');
            for (const auto part : std::views::split(all, ',')) items.emplace_back(part.begin(), part.end());
            return items;
        }
        constexpr std::string_view rule = R"(must be a list of texts, such as ["a", "b"])";
        expect(value.is_array(), rule);
        for (const auto& item : value) items.push_back(text(item, rule));
        return items;
    }

    template <class Number>
    [[nodiscard]] Number whole_number() const {
        auto number = typed();
        // Some programs write the number 20 as 20.0.
        if (const double real = number.is_number_float() ? number.get<double>() : -1;
            real >= 0 && real < 1e15 && real == std::floor(real)) {
            number = static_cast<std::uint64_t>(real);
        }
        expect(number.is_number_unsigned() && std::in_range<Number>(number.get<std::uint64_t>()),
               fmt::format("must be a whole number from 0 to {}", std::numeric_limits<Number>::max()));
        return number;
    }
};

Duration parse_duration(std::string_view text, std::string_view field) {
    const auto count = microseconds_in(text);
    util::require(count.has_value(), field,
                  "must be a duration with its unit (us, ms, s, m, h or d), such as \"250ms\"");
    return Duration{count.value_or(0)};
}

std::string format_duration(Duration time) {
    using namespace std::chrono_literals;
    constexpr std::array<std::pair<Duration, const char*>, 5> units{
        {{24h, "d"}, {1h, "h"}, {1min, "m"}, {1s, "s"}, {1ms, "ms"}}};
    if (time == 0s) return "0s";
    for (const auto& [unit, name] : units) {
        if (time % unit == 0s) return util::cat(time / unit, name);
    }
    return fmt::format("{}us", time.count());
}

std::size_t parse_size(std::string_view text, std::string_view field) {
    const auto count = bytes_in(text);
    util::require(count.has_value(), field, R"(must be a size, such as 4096, "64KB" or "8MiB")");
    return static_cast<std::size_t>(count.value_or(0));
}

std::string variable_name(std::string_view path) {
    auto name = util::cat("OUTBOX_", path);
    // Not `std::toupper`, whose result depends on the application's locale.
    for (char& c : name) c = c == '.' || c == '-' ? '_' : c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    return name;
}

std::optional<Section::Setting> Section::find(const std::string& key) const {
    const auto* value = document_->look_up(object_, key);
    const auto text = document_->variable(variable_of(key));
    document_->options[path_of(key)].origin = text ? variable_of(key) : value != nullptr ? "file" : "default";
    if (text) return Setting{.source = variable_of(key), .value = *text, .from_environment = true};
    if (value == nullptr) return std::nullopt;
    return Setting{.source = path_of(key), .value = *value, .from_environment = false};
}

void Section::show(const std::string& key, std::optional<std::string> value) const {
    document_->options[path_of(key)].value = std::move(value);
}

Section Section::child(const std::string& key) const {
    const auto* value = document_->look_up(object_, key);
    util::require(value == nullptr || value->is_object(), path_of(key), "must be an object, in braces");
    return {*document_, value, path_of(key)};
}

std::vector<std::string> Section::names() const {
    std::vector<std::string> all;
    if (object_ == nullptr) return all;
    for (const auto& [key, value] : object_->items()) {
        util::require(spi::is_legal_name(key), path_ + ": the name " + util::quote(key), spi::name_rule);
        all.push_back(key);
    }
    return all;
}

void Section::skip() const {
    if (object_ == nullptr) return;
    for (const auto& [key, value] : object_->items()) document_->look_up(object_, key);
}

bool Section::read(const std::string& key, std::string& into) const {
    const auto setting = find(key);
    if (setting) into = setting->text(setting->value, "must be text, in quotes");
    if (!into.empty())
        show(key, names_secret(key) ? std::string{hidden} : key.ends_with("url") ? without_secrets(into) : into);
    return setting.has_value();
}

bool Section::read(const std::string& key, bool& into) const {
    const auto setting = find(key);
    if (setting) {
        setting->expect(setting->typed().is_boolean(), "must be true or false");
        into = setting->typed();
    }
    show(key, into ? "true" : "false");
    return setting.has_value();
}

bool Section::read(const std::string& key, int& into) const {
    const auto setting = find(key);
    if (setting) into = setting->whole_number<int>();
    show(key, std::to_string(into));
    return setting.has_value();
}

bool Section::read(const std::string& key, std::size_t& into) const {
    const auto setting = find(key);
    if (setting) into = setting->whole_number<std::size_t>();
    show(key, std::to_string(into));
    return setting.has_value();
}

bool Section::read(const std::string& key, double& into) const {
    const auto setting = find(key);
    if (setting) {
        setting->expect(setting->typed().is_number(), "must be a number");
        into = setting->typed();
    }
    show(key, fmt::format("{}", into));
    return setting.has_value();
}

bool Section::read(const std::string& key, Duration& into) const {
    const auto setting = find(key);
    if (setting) into = parse_duration(setting->spelling(), setting->source);
    show(key, format_duration(into));
    return setting.has_value();
}

bool Section::read_size(const std::string& key, std::size_t& into) const {
    const auto setting = find(key);
    if (setting) into = parse_size(setting->spelling(), setting->source);
    show(key, std::to_string(into));
    return setting.has_value();
}

bool Section::read(const std::string& key, std::vector<std::string>& into) const {
    const auto setting = find(key);
    if (setting) into = setting->list();
    if (!into.empty()) show(key, util::join(into, ","));
    return setting.has_value();
}

/// A variable's entries are added to the file's, instead of replacing the whole map.
bool Section::read(const std::string& key, std::map<std::string, std::string>& into) const {
    const auto setting = find(key);
    if (!setting) return false;
    const auto add = [&](const Setting& from) {
        constexpr std::string_view rule = R"(must be an object of plain values, such as {"name": "value"})";
        const auto object = from.typed();
        from.expect(object.is_object(), rule);
        for (const auto& [name, value] : object.items())
            into[name] = value.is_number() || value.is_boolean() ? value.dump() : from.text(value, rule);
    };
    if (const auto* in_file = document_->look_up(object_, key); in_file != nullptr && setting->from_environment)
        add({.source = path_of(key), .value = *in_file, .from_environment = false});
    add(*setting);
    std::vector<std::string> shown;
    shown.reserve(into.size());
    for (const auto& [name, value] : into)
        shown.push_back(util::cat(name, "=", names_secret(name) ? std::string{hidden} : without_secrets(value)));
    show(key, util::join(shown));
    return true;
}

std::optional<std::string> Section::choose(const std::string& key, const std::vector<std::string>& words) const {
    const auto setting = find(key);
    if (!setting) return std::nullopt;
    const auto rule = "must be one of " + util::join(words);
    auto word = setting->text(setting->value, rule);
    setting->expect(std::ranges::count(words, word) > 0,
                    rule + "; the nearest is " + util::nearest(word, {words.begin(), words.end()}));
    return word;
}

CredentialProvider Section::credentials(const std::string& key_prefix) const {
    Credentials login;
    std::string file;
    const bool has_user = read(key_prefix + "user", login.user);
    const bool has_password = read(key_prefix + "password", login.password);
    const bool has_file = read(key_prefix + "password_file", file);
    const auto password = path_of(key_prefix + "password");
    util::require(!has_password || !has_file, password, "cannot be given together with password_file");
    util::require(!has_user || has_password || has_file, password,
                  "or password_file must go with user; a user alone belongs in the URL");
    if (!has_file) return has_password ? [login] { return login; } : CredentialProvider{};
    const auto option = password + "_file";
    document_->password_files[option] = file;
    return [user = login.user, option, file] { return Credentials{user, read_password(option, file)}; };
}

}  // namespace outbox::config
