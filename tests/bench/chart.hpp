#pragma once

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

namespace bench {

using Bars = std::vector<std::pair<std::string, double>>;

/// Draws messages a second as an SVG, with the first bar in colour.
inline void draw_chart(const std::string& file, const std::string& title, const Bars& bars) {
    const double longest = std::ranges::max(bars, {}, &Bars::value_type::second).second;
    std::ofstream out{file};
    out << fmt::format(
               R"(<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{}" font-family="sans-serif" font-size="14">)",
               50 + 32 * bars.size())
        << fmt::format(
               "\n<rect width='100%' height='100%' fill='white'/><text x='10' y='24' font-weight='bold'>{}</text>\n",
               title);
    for (std::size_t i = 0; i < bars.size(); ++i) {
        const auto& [name, rate] = bars[i];
        const auto top = 40 + 32 * i;
        const double width = 400 * rate / longest;
        out << fmt::format(
            "<text x='10' y='{0}'>{1}</text><rect x='150' y='{2}' width='{3:.0f}' height='24' fill='{4}'/><text "
            "x='{5:.0f}' y='{0}'>{6:.0f},000</text>\n",
            top + 17, name, top, width, i == 0 ? "#2563eb" : "#9ca3af", width + 156, rate / 1000);
    }
    if (!(out << "</svg>\n" << std::flush)) throw std::runtime_error{"cannot write " + file};
}

}  // namespace bench
