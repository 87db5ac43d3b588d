#include "harness.hpp"

#include <spdlog/fmt/fmt.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <iostream>

namespace bench {

double median(std::vector<double> values) {
    std::ranges::sort(values);
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::vector<double> interleave(const Settings& settings, const std::vector<Side>& sides) {
    std::vector<std::vector<double>> samples(sides.size());
    for (int round = 1; round <= settings.rounds; ++round) {
        for (std::size_t i = 0; i < sides.size(); ++i) {
            samples[i].push_back(sides[i].measure());
            std::cerr << fmt::format("  round {}: {} {:.6g}\n", round, sides[i].name, samples[i].back());
        }
    }
    std::vector<double> medians(sides.size());
    std::ranges::transform(samples, medians.begin(), median);
    return medians;
}

void report(const Settings& settings, const std::string& name, const std::string& unit, double ours,
            const std::string& reference, double theirs, Target target) {
    const double ratio = ours / theirs;
    if (settings.json) {
        const nlohmann::ordered_json line{{"name", name}, {"reference", reference}, {"unit", unit},
                                          {"ours", ours}, {"theirs", theirs},       {"ratio", ratio}};
        std::cout << line << '\n';
    } else {
        const bool met = target.at_most ? ratio <= target.ratio : ratio >= target.ratio;
        std::cout << fmt::format("{:<17} {:>10.6g} {:<12} {:<15} {:>10.6g}   ratio {:<7.3g} target {} {:<5} {}\n", name,
                                 ours, unit, reference, theirs, ratio, target.at_most ? "<=" : ">=", target.ratio,
                                 met ? "met" : "MISSED");
    }
    std::cout.flush();
}

std::vector<double> compare(const Settings& settings, const std::string& name, const std::string& unit,
                            const std::function<double()>& ours, const std::vector<Reference>& references) {
    std::vector<Side> sides{{"ours", ours}};
    for (const auto& reference : references) sides.push_back(reference.side);
    auto medians = interleave(settings, sides);
    for (std::size_t i = 0; i < references.size(); ++i) {
        report(settings, name, unit, medians[0], references[i].side.name, medians[i + 1], references[i].target);
    }
    return medians;
}

}  // namespace bench
