#include "probe_server.hpp"

#include <outbox/util/require.hpp>

#include <httplib.h>

#include <spdlog/fmt/fmt.h>

#include <charconv>

namespace outbox::tool {
namespace {

std::pair<std::string, int> parse_address(const std::string& address) {
    const auto colon = address.rfind(':');
    auto host = colon == std::string::npos ? "" : address.substr(0, colon);
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    std::uint16_t port = 0;
    const auto [end, error] = std::from_chars(address.data() + (colon + 1), address.data() + address.size(), port);
    util::require(error == std::errc{} && *end == '\0', "http.listen", "must look like 127.0.0.1:9464, or be \"off\"");
    return {host.empty() ? "127.0.0.1" : host, port};
}

}  // namespace

void check_address(const std::string& address) {
    const ProbeServer trial{fmt::format("[{}]:0", parse_address(address).first), [] { return ProbeServer::Answer{}; },
                            [](auto) { return ProbeServer::Answer{}; }};
}

struct ProbeServer::Parts {
    httplib::Server server;
    std::jthread thread;
};

ProbeServer::ProbeServer(const std::string& address, const std::function<Answer()>& metrics,
                         const std::function<Answer(Probe)>& probe)
    : parts_{std::make_unique<Parts>()} {
    auto& server = parts_->server;
    server.Get("/metrics", [metrics](const auto&, httplib::Response& response) {
        const auto [status, text] = metrics();
        response.status = status;
        response.set_content(text, "text/plain; version=0.0.4; charset=utf-8");
    });
    for (const auto kind : {Probe::alive, Probe::ready}) {
        server.Get(kind == Probe::alive ? "/healthz" : "/readyz",
                   [probe, kind](const auto&, httplib::Response& response) {
                       const auto [status, text] = probe(kind);
                       response.status = status;
                       response.set_content(text, "text/plain");
                   });
    }
    // The library's default, SO_REUSEPORT, would let a second relay share the port without an error.
    server.set_socket_options([](auto socket) {
        const int on = 1;
        setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    // An idle connection would occupy a thread, and delay the stop.
    server.set_keep_alive_max_count(1).set_keep_alive_timeout(1).set_read_timeout(1).set_payload_max_length(1024);
    auto [host, port] = parse_address(address);
    const bool bound = port == 0 ? (port = server.bind_to_any_port(host)) > 0 : server.bind_to_port(host, port);
    util::require(bound, "http.listen",
                  fmt::format("cannot be used: {} is taken, or not of this machine", util::quote(address)));
    address_ = fmt::format("{}:{}", host, port);
    parts_->thread = std::jthread{[&server] { server.listen_after_bind(); }};
    server.wait_until_ready();
}

ProbeServer::~ProbeServer() { parts_->server.stop(); }

}  // namespace outbox::tool
