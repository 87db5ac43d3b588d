#include "probes.hpp"
#include "setup.hpp"

#include <outbox/prometheus.hpp>

#include <unistd.h>

#include <spdlog/fmt/fmt.h>

#include <csignal>
#include <future>

namespace outbox::tool {
namespace {

/// With `patient`, a store that is down is waited for, since exiting would only get the process restarted.
void start(Outbox& box, bool patient, Logger& logger, Signal& stopping) {
    while (true) {
        try {
            return box.start();
        } catch (const StoreError& error) {
            if (!patient) throw;
            logger.error("cannot start yet", error.what());
        }
        stopping.wait_until(std::chrono::steady_clock::now() + std::chrono::seconds{1});
    }
}

Probes::Answer probe(const Outbox& box, bool stopping) {
    if (stopping || box.is_wedged()) return {false, stopping ? "stopping\n" : "wedged\n"};
    const auto health = box.health();
    std::string text = fmt::format("{}\n", to_string(health.status));
    for (const auto& reason : health.reasons) text += reason + '\n';
    return {true, text};
}

}  // namespace

Exit relay(const Arguments& arguments) {
    // Before any thread starts, so that only the one below receives them.
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    auto configuration = configure(arguments);
    const auto listen = configuration.http_listen.value_or(arguments.config.empty() ? "off" : "127.0.0.1:9464");
    const auto metrics = std::make_shared<PrometheusMetrics>();
    if (listen != "off") configuration.options.observer = metrics;
    const auto box = configuration.make_outbox();
    Logger logger{configuration.options.logger, std::make_shared<Clock>()};

    std::atomic<bool> signalled = false;
    std::optional<Probes> probes;
    if (listen != "off") {
        probes.emplace(listen, [&] { return metrics->text(*box); }, [&] { return probe(*box, signalled); });
        logger.info("metrics and probes are at " + probes->address());
    }
    Signal stopping;
    auto stopped = std::async(std::launch::async, [&] {
        int received = 0;
        sigwait(&signals, &received);
        signalled = true;
        const bool clean = box->stop().clean();
        stopping.raise();
        return clean;
    });
    try {
        start(*box, probes.has_value(), logger, stopping);
    } catch (...) {
        if (!signalled) {
            kill(getpid(), SIGTERM);
            throw;
        }
    }
    if (!stopped.get()) throw Error{"did not stop in time; what was in flight will be sent again"};
    return Exit::done;
}

}  // namespace outbox::tool
