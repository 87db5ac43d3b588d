#include "proxy.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <list>
#include <stdexcept>
#include <string>
#include <vector>

namespace support {
namespace {

using std::chrono::steady_clock;

union Address {
    sockaddr any;
    sockaddr_in ip;
};

Address socket_address(int port) {
    Address address{.ip = {}};
    address.ip.sin_family = AF_INET;
    address.ip.sin_port = htons(static_cast<std::uint16_t>(port));
    address.ip.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return address;
}

void enable(int socket, int level, int option) {
    const int on = 1;
    setsockopt(socket, level, option, &on, sizeof on);
}

}  // namespace

/// One direction of a connection.
struct Proxy::Stream {
    int from;
    int to;
    std::deque<std::pair<steady_clock::time_point, std::string>> chunks{};
    bool ended = false;

    [[nodiscard]] bool wants_input() const { return !ended && chunks.size() < 256; }

    /// True if a piece came.
    bool receive(std::chrono::microseconds delay) {
        if (!wants_input()) return false;
        std::array<char, 65536> buffer;
        const auto size = recv(from, buffer.data(), buffer.size(), MSG_DONTWAIT);
        if (size > 0)
            chunks.emplace_back(steady_clock::now() + delay, std::string(buffer.data(), buffer.data() + size));
        ended = size == 0 || (size < 0 && errno != EAGAIN);
        return size > 0;
    }

    /// False once it is over.
    bool forward() {
        while (!chunks.empty() && chunks.front().first <= steady_clock::now()) {
            auto& bytes = chunks.front().second;
            const auto size = send(to, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
            if (size < 0) return errno == EAGAIN;
            if (bytes.erase(0, static_cast<std::size_t>(size)).empty()) chunks.pop_front();
        }
        return !ended || !chunks.empty();
    }
};

struct Proxy::Link {
    Link(int client, int server, int silences_so_far, int cuts_so_far, int holds_so_far)
        : up{client, server}, down{server, client}, silences{silences_so_far}, cuts{cuts_so_far}, holds{holds_so_far} {
        enable(client, IPPROTO_TCP, TCP_NODELAY);
        enable(server, IPPROTO_TCP, TCP_NODELAY);
    }

    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;

    ~Link() {
        close(up.from);
        close(up.to);
    }

    /// False once it is over. A server drops the unread requests of a connection that closes, so one that was held
    /// stays open for a while after its client has gone.
    bool move(std::chrono::microseconds delay, const std::function<void(std::string&)>& edit) {
        if (down.receive(delay) && edit) edit(down.chunks.back().second);
        const bool requesting = up.forward();
        const bool answering = down.forward();
        if (steady_clock::now() >= kept_until) return requesting && answering;
        if (!answering) down.chunks.clear();
        return !down.ended;
    }

    Stream up;
    Stream down;
    int silences;
    int cuts;
    int holds;
    steady_clock::time_point kept_until{};
    /// If the tap has cut it off: how many releases there had been.
    int tapped_at = -1;
};

Proxy::Proxy(int target, int port, Tap tap)
    : listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)}, tap_{std::move(tap)}, target_{target} {
    enable(listener_, SOL_SOCKET, SO_REUSEADDR);
    auto address = socket_address(port);
    socklen_t size = sizeof address.ip;
    if (bind(listener_, &address.any, size) != 0 || listen(listener_, 128) != 0)
        throw std::runtime_error{"cannot listen"};
    getsockname(listener_, &address.any, &size);
    port_ = ntohs(address.ip.sin_port);
    thread_ = std::jthread{[this](const std::stop_token& stop) { serve(stop); }};
}

Proxy::~Proxy() {
    thread_ = {};
    close(listener_);
}

bool Proxy::flows(const Link& link) const { return !black_hole_ && link.silences == silences_; }

bool Proxy::is_held(const Link& link) const {
    return holds_ > std::max<int>(link.holds, released_) || link.tapped_at == releases_;
}

bool Proxy::advance(Link& link, std::size_t& held) {
    if (link.cuts != cuts_) return false;
    if (!is_held(link) && !flows(link)) return true;
    if (link.up.receive({}) && tap_ && tap_(link.up.chunks.back().second)) {
        link.tapped_at = releases_;
        shutdown(link.up.from, SHUT_RDWR);
    }
    if (!is_held(link)) return link.move(delay_, edit_.get());
    link.kept_until = steady_clock::now() + std::chrono::seconds{3};
    for (const auto& [at, bytes] : link.up.chunks) held += bytes.size();
    return true;
}

void Proxy::serve(const std::stop_token& stop) {
    std::list<Link> links;
    while (!stop.stop_requested()) {
        std::vector<pollfd> watched{{listener_, POLLIN, 0}};
        bool waiting = false;
        for (const auto& link : links) {
            if (is_held(link)) continue;
            for (const auto* stream : {&link.up, &link.down}) {
                if (flows(link) && stream->wants_input()) watched.push_back({stream->from, POLLIN, 0});
                waiting = waiting || (flows(link) && !stream->chunks.empty());
            }
        }
        const timespec pause{0, waiting ? 200'000 : 10'000'000};
        ppoll(watched.data(), watched.size(), &pause, nullptr);
        if (const int client = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC); client >= 0) {
            const int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
            links.emplace_back(client, server, silences_, cuts_, holds_);
            const auto address = socket_address(target_);
            if (connect(server, &address.any, sizeof address.ip) != 0) links.pop_back();
        }
        std::size_t held = 0;
        links.remove_if([&](Link& link) { return !advance(link, held); });
        held_ = held;
    }
}

}  // namespace support
