#pragma once

#include <outbox/base/time.hpp>

#include <spdlog/formatter.h>
#include <nlohmann/json.hpp>

#include <memory>
#include <string_view>

namespace outbox::config {

/// Writes each line of the log as one JSON object.
class JsonLogFormatter final : public spdlog::formatter {
public:
    void format(const spdlog::details::log_msg& line, spdlog::memory_buf_t& out) override {
        const auto view = [](spdlog::string_view_t text) { return std::string_view{text.data(), text.size()}; };
        const nlohmann::ordered_json object{{"time", to_text(std::chrono::floor<Duration>(line.time))},
                                            {"level", view(spdlog::level::to_string_view(line.level))},
                                            {"logger", view(line.logger_name)},
                                            {"message", view(line.payload)}};
        const auto text = object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
        out.append(text.data(), text.data() + text.size());
    }

    [[nodiscard]] std::unique_ptr<formatter> clone() const override { return std::make_unique<JsonLogFormatter>(); }
};

}  // namespace outbox::config
