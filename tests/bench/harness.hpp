#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace bench {

struct Settings {
    bool json = false;
    int rounds = 3;
    /// Where `drain` draws its figures, if anywhere.
    std::string chart;
    /// Multiplies every size and duration, for a quick look. Only 1 gives the published figures.
    double scale = 1;

    [[nodiscard]] std::size_t scaled(std::size_t count) const {
        return static_cast<std::size_t>(static_cast<double>(count) * scale);
    }
};

/// One way to do the job. A run that fails its check throws, and so has no figure.
struct Side {
    std::string name;
    std::function<double()> measure;
};

/// What the ratio of ours to a reference should be.
struct Target {
    double ratio = 0;
    bool at_most = false;
};

struct Reference {
    Side side;
    Target target;
};

/// Runs the sides in turn, round after round, and returns the median of each.
std::vector<double> interleave(const Settings& settings, const std::vector<Side>& sides);

void report(const Settings& settings, const std::string& name, const std::string& unit, double ours,
            const std::string& reference, double theirs, Target target);

/// Measures ours against each reference, and reports. Returns the medians, ours first.
std::vector<double> compare(const Settings& settings, const std::string& name, const std::string& unit,
                            const std::function<double()>& ours, const std::vector<Reference>& references);

double median(std::vector<double> values);

inline double seconds_since(std::chrono::steady_clock::time_point start) {
    return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
}

}  // namespace bench
