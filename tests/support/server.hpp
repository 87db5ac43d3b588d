#pragma once

#include "process.hpp"

#include <exception>
#include <filesystem>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

namespace support {

/// For clean-up in destructors.
template <class Work>
void best_effort(const Work& work) noexcept {
    try {
        work();
    } catch (const std::exception& error) {
        std::cerr << "clean-up failed: " << error.what() << '\n';
    }
}

/// A real server, controlled through cmake/dev/server.
class Server {
public:
    /// One that ./dev started. It is left running and thawed, whatever the test did to it.
    static Server shared(const std::string& name) { return {Ownership::borrowed, root() / name}; }

    /// Creates and starts one for this test alone.
    explicit Server(const std::string& kind, const std::vector<std::string>& arguments = {})
        : Server{Ownership::owned, root() / unique_name(kind)} {
        std::vector<std::string> command{variable("OUTBOX_SERVER_TOOL"), "create", kind, folder_};
        command.insert(command.end(), arguments.begin(), arguments.end());
        run(command);
        start();
    }

    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;

    ~Server() {
        best_effort([this] {
            if (owned_) return tell("destroy");
            if (!disturbed_) return;
            thaw();
            start();
        });
    }

    /// `part` is the folder of one member of a cluster.
    void tell(const std::string& verb, const std::string& part = "") {
        disturbed_ = true;
        run({variable("OUTBOX_SERVER_TOOL"), verb, folder_ / part});
    }

    void start() { tell("start"); }
    void stop() { tell("stop"); }
    void crash() { tell("kill"); }
    void freeze() { tell("freeze"); }
    void thaw() { tell("thaw"); }

    [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
    [[nodiscard]] int port(const std::string& file = "port") const { return std::stoi(read_file(folder_ / file)); }

private:
    enum class Ownership : bool { borrowed, owned };

    Server(Ownership ownership, std::filesystem::path folder)
        : folder_{std::move(folder)}, owned_{ownership == Ownership::owned} {}

    static std::filesystem::path root() { return variable("OUTBOX_SERVERS"); }

    std::filesystem::path folder_;
    bool owned_;
    bool disturbed_ = false;
};

inline std::string loopback(int port) { return "127.0.0.1:" + std::to_string(port); }

inline std::string postgres_url(int port, const std::string& user = "postgres") {
    return "postgresql://" + user + "@" + loopback(port) + "/postgres";
}

}  // namespace support
