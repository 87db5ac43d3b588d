#pragma once

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace support {

using Environment = std::map<std::string, std::string>;

/// A child process, killed when this goes or the thread that started it ends.
class Process {
public:
    /// With no `input`, its standard input stays open and silent.
    explicit Process(const std::vector<std::string>& command, const Environment& extra = {},
                     const std::optional<std::string>& input = "");
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    ~Process();

    void signal(int number) const;
    /// The exit code, or 128 plus the signal.
    int wait();
    bool running();

    /// Standard output and standard error so far.
    [[nodiscard]] std::string output() const;
    [[nodiscard]] std::size_t peak_memory() const;

private:
    void reap(int flags);

    int output_;
    pid_t pid_;
    std::optional<int> status_;
};

/// Runs it to the end and returns its output. Throws if it fails.
std::string run(const std::vector<std::string>& command, const Environment& extra = {}, const std::string& input = {});

/// Throws if it is not set.
std::string variable(const char* name);

std::string read_file(const std::filesystem::path& path);

/// Legal as a topic, a schema and a file, and new each time.
std::string unique_name(const std::string& prefix = "t");

}  // namespace support
