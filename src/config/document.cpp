#include "document.hpp"

#include <outbox/util/spelling.hpp>

#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <cstring>

namespace outbox::config {
namespace {

using nlohmann::json;

/// Refuses repeated keys and deep nesting, which the parser accepts. It also rewords syntax errors, because the
/// parser quotes the text, and the text may be a secret.
class SyntaxChecker final : public nlohmann::json_sax<json> {
public:
    explicit SyntaxChecker(std::string_view text) : text_{text} {}

    bool null() override { return true; }
    bool boolean(bool /*value*/) override { return true; }
    bool number_integer(number_integer_t /*value*/) override { return true; }
    bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
    bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
    bool string(string_t& /*value*/) override { return true; }
    bool binary(binary_t& /*value*/) override { return true; }
    bool start_object(std::size_t /*size*/) override { return open(); }
    bool start_array(std::size_t /*size*/) override { return open(); }
    bool end_object() override { return close(); }
    bool end_array() override { return close(); }

    bool key(string_t& name) override {
        path_.back() = name;
        util::require(seen_.back().insert(name).second, util::printable(util::join(path_, ".")), "is given twice");
        return true;
    }

    bool parse_error(std::size_t position, const std::string& /*token*/, const json::exception& error) override {
        const auto before = text_.substr(0, std::max<std::size_t>(position, 1) - 1);
        std::string_view why = error.id == 101 ? error.what() : " - a number is too large";
        const auto dash = why.find(" - ");
        why = dash == std::string_view::npos ? "it is empty" : why.substr(dash + 3);
        throw ConfigError{fmt::format("line {}, column {}: {} (it must be JSON, saved as UTF-8)",
                                      std::ranges::count(before, '\n') + 1, before.size() - before.rfind('\n'),
                                      why.substr(0, why.find("; last read")))};
    }

private:
    bool open() {
        util::require(path_.size() < 16, "the configuration", "is nested over 16 levels deep");
        path_.emplace_back();
        seen_.emplace_back();
        return true;
    }

    bool close() {
        path_.pop_back();
        seen_.pop_back();
        return true;
    }

    std::string_view text_;
    std::vector<std::string> path_;
    std::vector<std::set<std::string>> seen_;
};

/// Kubernetes sets these for every service in the namespace, such as one named `outbox` or `outbox-relay`.
bool is_from_kubernetes(std::string_view name, std::string_view value) {
    return name.ends_with("_SERVICE_HOST") || name.find("_SERVICE_PORT") != std::string_view::npos ||
           name.find("_PORT_") != std::string_view::npos ||
           (name.ends_with("_PORT") && value.find("://") != std::string_view::npos);
}

/// Whether the variable may be the option's, for a route or connection of another name that another program has.
bool is_for_another_name(const std::string& variable, const std::string& path) {
    const auto connections = path.find(".connections.");
    if (!path.starts_with("routes.") && connections == std::string::npos) return false;
    const auto name_at = path.find('.', connections == std::string::npos ? 0 : connections + 1) + 1;
    return variable.starts_with(variable_name(path.substr(0, name_at))) &&
           variable.ends_with(
               variable_name(path).substr(variable_name(path.substr(0, path.find('.', name_at))).size()));
}

}  // namespace

std::set<std::string> Document::check_variables() const {
    std::map<std::string, std::string> paths{{"OUTBOX_CONFIG", ""}};
    for (const auto& [path, option] : options) paths[variable_name(path)] = path;
    std::set<std::string> names;
    for (char* const* entry = environ; *entry != nullptr; ++entry) names.emplace(*entry, std::strcspn(*entry, "="));
    std::set<std::string> unused = names;
    for (const auto& [name, value] : overrides_) names.insert(name);

    for (const auto& name : names) {
        const auto value = variable(name);
        if (!name.starts_with("OUTBOX_") || !value || paths.contains(name) || is_from_kubernetes(name, *value)) {
            unused.erase(name);
            continue;
        }
        std::set<std::string> alike;
        for (const auto& [known, path] : paths) {
            if (util::is_misspelling(name, known) && !is_for_another_name(name, path)) alike.insert(known);
        }
        util::require(alike.empty(), util::printable(name, 300),
                      "is not an option; the nearest is " + util::nearest(name, alike));
    }
    return unused;
}

Document::Document(std::string_view text, std::map<std::string, std::string> overrides)
    : overrides_{std::move(overrides)} {
    SyntaxChecker checker{text};
    json::sax_parse(text, &checker, json::input_format_t::json, true, true);
    // The parser stops at a NUL byte, and would ignore the rest of the file.
    util::require(text.find('\0') == std::string_view::npos, "the configuration", "holds a NUL byte: save it as UTF-8");
    root_ = json::parse(text, nullptr, true, true);
    util::require(root_.is_object(), "the configuration", "must be an object, in braces");
}

std::optional<std::string> Document::variable(const std::string& name) const {
    const auto found = overrides_.find(name);
    const char* value = found != overrides_.end() ? found->second.c_str() : std::getenv(name.c_str());
    return value != nullptr && *value != '\0' ? std::optional<std::string>{value} : std::nullopt;
}

const json* Document::look_up(const json* object, const std::string& key) {
    if (object == nullptr) return nullptr;
    known_[object].insert(key);
    const auto found = object->find(key);
    return found == object->end() || found->is_null() ? nullptr : &*found;
}

void Document::refuse_unknown_keys(const json& object, const std::string& prefix) const {
    const auto known = known_.find(&object);
    if (known == known_.end()) return;
    for (const auto& [key, value] : object.items()) {
        if (!known->second.contains(key)) {
            throw ConfigError{fmt::format("{} is not an option; the nearest is {}{}",
                                          util::printable(prefix + key, 300), prefix,
                                          util::nearest(key, known->second))};
        }
        refuse_unknown_keys(value, prefix + key + '.');
    }
}

}  // namespace outbox::config
