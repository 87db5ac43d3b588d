#include "output.hpp"

#include "keys.hpp"

#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <iostream>

namespace outbox::tool {
namespace {

void write(const std::string& line) {
    if (!(std::cout << line << '\n' << std::flush)) throw Error{"could not write the output"};
}

/// JSON itself escapes only some control characters, unless it escapes all that is not ASCII.
void write_json(const Json& value) {
    const auto dump = [&](bool ascii) { return value.dump(-1, ' ', ascii, Json::error_handler_t::replace); };
    const auto text = dump(false);
    write(util::printable(text, SIZE_MAX) == text ? text : dump(true));
}

std::string text_of(const Json& value, std::size_t limit) {
    if (value.is_null() || (value.is_array() && value.empty())) return "-";
    if (value.is_string())
        return value.get_ref<const std::string&>().empty()
                   ? "\"\""
                   : util::printable(value.get_ref<const std::string&>(), limit);
    if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
    if (value.is_number()) return value.dump();
    if (value.contains("hex")) return "0x" + text_of(value["hex"], limit);
    std::vector<std::string> parts;
    for (const auto& part : value) parts.push_back(text_of(part, limit));
    return util::join(parts, value.is_array() ? "," : "=");
}

/// A key is printed whole, so that it can be given to `--key`.
std::string cell_of(const std::string& name, const Json& value, std::size_t limit) {
    const bool is_empty = value.is_null() || (value.is_string() && value.get_ref<const std::string&>().empty());
    if (name != "key" || is_empty) return text_of(value, limit);
    if (value.is_string()) return key_to_text(value.get_ref<const std::string&>());
    std::string escaped;
    const auto& hex = value["hex"].get_ref<const std::string&>();
    for (std::size_t at = 0; at < hex.size(); at += 2) escaped += "\\x" + hex.substr(at, 2);
    return key_to_text(key_from_text(escaped));
}

/// In the columns of a terminal, where some characters take two.
std::size_t width_of(const std::string& text) {
    const auto wide = 2 * text.size();
    return wide - (fmt::formatted_size("{:<{}}", text, wide) - text.size());
}

void write_aligned(const std::vector<std::vector<std::string>>& lines) {
    std::vector<std::size_t> widths(lines.front().size());
    for (const auto& cells : lines) {
        for (std::size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], width_of(cells[i]));
    }
    for (auto cells : lines) {
        for (std::size_t i = 0; i + 1 < cells.size(); ++i) cells[i].append(widths[i] - width_of(cells[i]), ' ');
        write(util::join(cells, "  "));
    }
}

}  // namespace

Json json_of(const std::optional<std::string>& bytes) {
    if (!bytes) return nullptr;
    try {
        Json text = *bytes;
        std::ignore = text.dump();
        return text;
    } catch (const Json::type_error&) {
        std::string hex;
        for (const char byte : *bytes) util::append_hex(hex, static_cast<unsigned char>(byte));
        return {{"hex", hex}};
    }
}

Json json_of(const std::optional<Timestamp>& time) {
    return time && *time != Timestamp{} ? Json(to_text(*time)) : Json();
}

void Output::table(const Json& rows, std::string_view if_empty) const {
    if (json_) return write_json(rows);
    if (rows.empty()) return remark(if_empty);
    std::vector<std::vector<std::string>> lines(1);
    for (const auto& [name, value] : rows.front().items()) {
        auto& title = lines.front().emplace_back(name);
        std::ranges::transform(title, title.begin(),
                               [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
    }
    for (const auto& row : rows) {
        auto& cells = lines.emplace_back();
        for (const auto& [name, value] : row.items())
            cells.push_back(cell_of(name, value, cells.size() + 1 == row.size() ? 2000 : 250));
    }
    write_aligned(lines);
}

void Output::record(const Json& object) const {
    if (json_) return write_json(object);
    std::vector<std::vector<std::string>> lines;
    for (const auto& [name, value] : object.items()) {
        if (name != "routes") lines.push_back({name, cell_of(name, value, SIZE_MAX)});
    }
    write_aligned(lines);
    if (!object.contains("routes") || object["routes"].empty()) return;
    write("");
    table(object["routes"], "");
}

void Output::line(const Json& object) const {
    if (json_) return write_json(object);
    std::vector<std::string> cells;
    for (const auto& [name, value] : object.items()) cells.push_back(cell_of(name, value, 200));
    write_aligned({cells});
}

void Output::outcome(std::string_view text, const Json& object) const { json_ ? write_json(object) : remark(text); }

void Output::remark(std::string_view text) const {
    if (!json_) write(util::printable(text, 4000));
}

void Output::warn(std::string_view text) { std::cerr << "outboxctl: " << util::printable(text, 4000) << '\n'; }

struct ProgressLine::State {
    explicit State(std::string what) : verb{std::move(what)} {}
    State(const State&) = delete;
    State& operator=(const State&) = delete;

    ~State() {
        if (shown) std::cerr << "\r\x1b[K" << std::flush;
    }

    std::string verb;
    bool on_terminal = isatty(STDERR_FILENO) != 0;
    bool shown = false;
    Cutoff last = std::chrono::steady_clock::now();
};

ProgressLine::ProgressLine(std::string verb) : state_{std::make_shared<State>(std::move(verb))} {}

void ProgressLine::operator()(std::size_t count) const {
    auto& [verb, on_terminal, shown, last] = *state_;
    const auto now = std::chrono::steady_clock::now();
    if (now < last + std::chrono::milliseconds{on_terminal ? 100 : 1000}) return;
    last = now;
    shown = on_terminal;
    std::cerr << util::cat(on_terminal ? "\r" : "", count, " ", verb, " so far", on_terminal ? "" : "\n") << std::flush;
}

}  // namespace outbox::tool
