#pragma once

#include "kafka_fixture.hpp"

#include <outbox/redis.hpp>

#include <nlohmann/json.hpp>

#include <fstream>

namespace support {

struct Tool {
    explicit Tool(const Store& store) : environment{environment_of(store)} {
        // Or the tool would look at the store's server, where other tests leave poison.
        if (environment.contains("OUTBOX_REDIS_URL"))
            environment["OUTBOX_STREAMS_URL"] = variable("OUTBOX_REDIS_URL") + "/9";
    }

    /// The output, after the exit code and a space.
    std::string operator()(Strings arguments) const {
        arguments.insert(arguments.begin(), "outboxctl");
        Process process{arguments, environment};
        const auto code = process.wait();
        return util::cat(code, " ", process.output());
    }

    [[nodiscard]] nlohmann::json json(Strings arguments) const {
        arguments.emplace_back("--json");
        return nlohmann::json::parse((*this)(arguments).substr(2));
    }

    [[nodiscard]] bool shows(const Strings& arguments, const std::string& text) const {
        std::string output;
        const bool shown =
            eventually([&] { return (output = (*this)(arguments)).find(text) != std::string::npos; }, 60s);
        if (!shown) UNSCOPED_INFO(output);
        return shown;
    }

    Environment environment;
};

inline std::string scratch_file(const std::string& text) {
    const auto path = std::filesystem::path{variable("OUTBOX_SERVERS")} / unique_name("file");
    std::ofstream{path} << text;
    return path;
}

/// The `host:port` that follows `words` in the output.
inline std::string address_after(const Process& process, const std::string& words) {
    REQUIRE(says(process, words));
    const auto output = process.output();
    const auto at = output.find("127.0.0.1:", output.find(words));
    return output.substr(at, output.find_first_not_of("0123456789", at + 10) - at);
}

inline std::string http_get(const std::string& address, const std::string& path) {
    const auto port = address.substr(address.find(':') + 1);
    return run({"bash", "-c", R"(exec 3<>"/dev/tcp/127.0.0.1/$0"; printf 'GET %s HTTP/1.0\r\n\r\n' "$1" >&3; cat <&3)",
                port, path});
}

}  // namespace support
