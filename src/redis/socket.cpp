#include "transport.hpp"

#include <hiredis/hiredis.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <spdlog/fmt/fmt.h>

#include <cerrno>
#include <system_error>

namespace outbox::redis {
namespace {

/// hiredis connects. Its own reads and writes would block past a stop, and raise SIGPIPE.
class Socket final : public Transport {
public:
    Socket(const Endpoint& endpoint, const std::string& address, Cutoff deadline, const std::stop_token& stop)
        : name_{endpoint.text()}, context_{redisConnectNonBlock(address.c_str(), endpoint.port), redisFree} {
        if (!context_ || context_->err != 0) fail(context_ ? context_->errstr : "out of memory");
        fcntl(context_->fd, F_SETFD, FD_CLOEXEC);
        if (!waiter_.wait(context_->fd, POLLOUT, deadline, stop)) fail("no connection within connect_timeout");
        int error = 0;
        socklen_t size = sizeof error;
        getsockopt(context_->fd, SOL_SOCKET, SO_ERROR, &error, &size);
        if (error != 0) fail(std::system_category().message(error));
        const int on = 1;
        setsockopt(context_->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }

    void write(std::string_view bytes, Duration timeout, const std::stop_token& stop) override {
        while (!bytes.empty()) {
            const auto sent = send(context_->fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
            if (sent >= 0) {
                bytes.remove_prefix(static_cast<std::size_t>(sent));
                continue;
            }
            check_errno();
            if (!waiter_.wait(context_->fd, POLLOUT, std::chrono::steady_clock::now() + timeout, stop))
                fail("timed out");
        }
    }

    std::size_t read(std::span<char> into, Cutoff deadline, const std::stop_token& stop) override {
        while (waiter_.wait(context_->fd, POLLIN, deadline, stop)) {
            const auto size = recv(context_->fd, into.data(), into.size(), 0);
            if (size > 0) return static_cast<std::size_t>(size);
            if (size == 0) fail("the server closed the connection");
            check_errno();
        }
        return 0;
    }

private:
    [[noreturn]] void fail(std::string_view why) const { throw StoreError{fmt::format("Redis at {}: {}", name_, why)}; }

    void check_errno() const {
        if (errno != EAGAIN && errno != EINTR) fail(std::system_category().message(errno));
    }

    std::string name_;
    spi::SocketWaiter waiter_;
    std::unique_ptr<redisContext, decltype(&redisFree)> context_;
};

}  // namespace

std::vector<std::string> resolve(const Endpoint& endpoint) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    if (const int error = getaddrinfo(endpoint.host.c_str(), nullptr, &hints, &first); error != 0)
        throw StoreError{fmt::format("Redis at {}: {}", endpoint.text(), gai_strerror(error))};
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner{first, freeaddrinfo};
    std::vector<std::string> addresses;
    for (const auto* one = first; one != nullptr; one = one->ai_next) {
        std::array<char, NI_MAXHOST> text{};
        if (getnameinfo(one->ai_addr, one->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0)
            addresses.emplace_back(text.data());
    }
    std::ranges::stable_partition(addresses, [](const auto& one) { return one.find(':') == std::string::npos; });
    return addresses;
}

std::unique_ptr<Transport> connect_socket(const Endpoint& endpoint, const std::string& address, Cutoff deadline,
                                          const std::stop_token& stop) {
    return std::make_unique<Socket>(endpoint, address, deadline, stop);
}

}  // namespace outbox::redis
