#include "output.hpp"

#include <iostream>

namespace outbox::tool {
namespace {

void write(const std::string& line) {
    if (!(std::cout << line << '\n' << std::flush)) throw Error{"could not write the output"};
}

void write_json(const Json& value) { write(value.dump(-1, ' ', true, Json::error_handler_t::replace)); }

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

void write_aligned(const std::vector<std::vector<std::string>>& lines) {
    std::vector<std::size_t> widths(lines.front().size());
    for (const auto& cells : lines) {
        for (std::size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], cells[i].size());
    }
    for (auto cells : lines) {
        for (std::size_t i = 0; i + 1 < cells.size(); ++i) cells[i].resize(widths[i], ' ');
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
        for (const auto& value : row) cells.push_back(text_of(value, cells.size() + 1 == row.size() ? 1000 : 64));
    }
    write_aligned(lines);
}

void Output::record(const Json& object) const {
    if (json_) return write_json(object);
    std::vector<std::vector<std::string>> lines;
    for (const auto& [name, value] : object.items()) {
        if (name != "routes") lines.push_back({name, text_of(value, SIZE_MAX)});
    }
    write_aligned(lines);
    if (!object.contains("routes") || object["routes"].empty()) return;
    write("");
    table(object["routes"], "");
}

void Output::line(const Json& object) const {
    if (json_) return write_json(object);
    std::vector<std::string> cells;
    for (const auto& value : object) cells.push_back(text_of(value, 200));
    write_aligned({cells});
}

void Output::outcome(std::string_view text, const Json& object) const { json_ ? write_json(object) : remark(text); }

void Output::remark(std::string_view text) const {
    if (!json_) write(util::printable(text, 4000));
}

std::function<void(std::size_t)> Output::progress() {
    return [last = std::chrono::steady_clock::now()](std::size_t count) mutable {
        if (std::chrono::steady_clock::now() < last + std::chrono::seconds{1}) return;
        last = std::chrono::steady_clock::now();
        std::cerr << count << " so far\n";
    };
}

}  // namespace outbox::tool
