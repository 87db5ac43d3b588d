#pragma once

#include <outbox/util/guarded.hpp>

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

namespace support {

/// A TCP proxy between two loopback ports, to put faults in between.
class Proxy {
public:
    /// Sees each piece that a client sends, on the proxy's thread. If it returns true, the client is cut off and that
    /// piece is held until `release`.
    using Tap = std::function<bool(std::string_view)>;

    /// Listens on `port`, or on a free one.
    explicit Proxy(int target, int port = 0, Tap tap = {});
    Proxy(const Proxy&) = delete;
    Proxy& operator=(const Proxy&) = delete;
    ~Proxy();

    [[nodiscard]] int port() const { return port_; }

    /// Passes nothing, on old and new connections, and closes nothing. Afterwards what was held arrives late.
    void black_hole(bool on) { black_hole_ = on; }
    /// The present connections go silent for good. New ones work.
    void silence() { ++silences_; }
    /// What clients send from now on, on the present connections, stays in the proxy. That outlasts the client.
    /// New connections work.
    void hold() { ++holds_; }
    /// How many bytes are being held.
    [[nodiscard]] std::size_t held() const { return held_; }
    /// Delivers what was held, late.
    void release() {
        released_ = holds_.load();
        ++releases_;
    }
    /// Closes the present connections.
    void cut() { ++cuts_; }
    /// For new connections.
    void retarget(int target) { target_ = target; }
    /// Lets `edit` change each piece that the server sends, on the proxy's thread. Null ends that.
    void edit_answers(std::function<void(std::string&)> edit) { edit_.set(std::move(edit)); }
    /// Delays what the server sends.
    void delay(std::chrono::microseconds by) { delay_ = by; }

private:
    struct Stream;
    struct Link;

    [[nodiscard]] bool flows(const Link& link) const;
    [[nodiscard]] bool is_held(const Link& link) const;
    /// Adds the bytes that it holds to `held`. False once the link is over.
    bool advance(Link& link, std::size_t& held);
    void serve(const std::stop_token& stop);

    int listener_;
    int port_;
    Tap tap_;
    outbox::util::Guarded<std::function<void(std::string&)>> edit_;
    std::atomic<int> target_;
    std::atomic<bool> black_hole_ = false;
    std::atomic<int> silences_ = 0;
    std::atomic<int> cuts_ = 0;
    std::atomic<int> holds_ = 0;
    std::atomic<int> released_ = 0;
    std::atomic<int> releases_ = 0;
    std::atomic<std::size_t> held_ = 0;
    std::atomic<std::chrono::microseconds> delay_{};
    std::jthread thread_;
};

}  // namespace support
