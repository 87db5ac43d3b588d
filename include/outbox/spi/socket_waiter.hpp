#pragma once

#include <outbox/base/error.hpp>
#include <outbox/base/time.hpp>

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <stop_token>

namespace outbox::spi {

/// Waits on a socket in a way that a stop request ends at once. For one thread at a time.
class SocketWaiter {
public:
    SocketWaiter() {
        if (pipe2(pipe_.data(), O_CLOEXEC | O_NONBLOCK) != 0) throw StoreError{"out of file descriptors"};
    }

    SocketWaiter(const SocketWaiter&) = delete;
    SocketWaiter& operator=(const SocketWaiter&) = delete;

    ~SocketWaiter() { std::ranges::for_each(pipe_, close); }

    /// False if the deadline came first. Throws `StoreError` on a stop request.
    bool wait(int socket, short events, Cutoff deadline, const std::stop_token& stop) {
        char byte = 0;
        const std::stop_callback interrupt{stop, [this] { [[maybe_unused]] const auto n = write(pipe_[1], "", 1); }};
        while (!stop.stop_requested()) {
            std::array<pollfd, 2> watched{{{socket, events, 0}, {pipe_[0], POLLIN, 0}}};
            const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
            const int timeout = static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, 60'000));
            if (poll(watched.data(), watched.size(), timeout) < 0 && errno != EINTR) throw StoreError{"poll failed"};
            if (watched[0].revents != 0) return true;
            if (watched[1].revents != 0 && read(pipe_[0], &byte, 1) > 0) continue;
            if (timeout == 0) return false;
        }
        throw StoreError{"interrupted by a stop"};
    }

private:
    std::array<int, 2> pipe_{};
};

}  // namespace outbox::spi
