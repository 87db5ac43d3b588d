#include "components.hpp"
#include "probe_server.hpp"
#include "setup.hpp"

#ifdef OUTBOX_HAS_PROMETHEUS
#include <outbox/prometheus.hpp>
#endif

#include <unistd.h>

#include <spdlog/fmt/fmt.h>

#include <csignal>
#include <future>

namespace outbox::tool {
namespace {

/// Makes an outbox with these options record its metrics, and returns what answers /metrics.
std::function<ProbeServer::Answer(const Outbox&)> record_metrics([[maybe_unused]] OutboxOptions& options) {
#ifdef OUTBOX_HAS_PROMETHEUS
    const auto metrics = std::make_shared<PrometheusMetrics>();
    options.observer = metrics;
    return [metrics](const Outbox& box) { return ProbeServer::Answer{.text = metrics->text(box)}; };
#else
    const auto why = "there are no metrics: " + built_without("prometheus");
    options.logger->warn(why);
    return [why](const Outbox& /*box*/) { return ProbeServer::Answer{.status = 501, .text = why + '\n'}; };
#endif
}

/// With `wait_for_store`, it retries while the store is down, since exiting would only get the process restarted.
void start(Outbox& box, bool wait_for_store, Logger& logger, Signal& stopping) {
    while (true) {
        try {
            return box.start();
        } catch (const StoreError& error) {
            if (!wait_for_store) throw;
            logger.error("cannot start yet", error.what());
        }
        stopping.wait_until(std::chrono::steady_clock::now() + std::chrono::seconds{1});
    }
}

/// An outage after the start fails no probe, since no other pod would do better.
ProbeServer::Answer probe(const Outbox& box, ProbeServer::Probe kind, bool stopping) {
    if (stopping || box.is_wedged()) return {.status = 503, .text = stopping ? "stopping\n" : "wedged\n"};
    if (kind == ProbeServer::Probe::ready && !box.is_running()) return {.status = 503, .text = "starting\n"};
    const auto health = box.health();
    std::string text = fmt::format("{}\n", to_string(health.status));
    for (const auto& reason : health.reasons) text += reason + '\n';
    return {.text = text};
}

void run_relay(const Arguments& arguments, config::Configuration& configuration, const sigset_t& signals) {
    const auto listen = configuration.http_listen.value_or(arguments.config.empty() ? "off" : "127.0.0.1:9464");
    const auto metrics = listen != "off" ? record_metrics(configuration.options) : nullptr;
    const auto box = configuration.make_outbox();
    Logger logger{configuration.options.logger, std::make_shared<Clock>()};

    std::atomic<bool> signalled = false;
    std::optional<ProbeServer> probes;
    if (listen != "off") {
        probes.emplace(listen, [&] { return metrics(*box); }, [&](auto kind) { return probe(*box, kind, signalled); });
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
}

}  // namespace

Exit relay(const Arguments& arguments) {
    // The signals are blocked before any thread starts, so that only the thread in `sigwait` receives them.
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    config::Parts parts;
    if (arguments.json) parts.environment[config::variable_name("log_format")] = "json";
    auto configuration = configure(arguments, std::move(parts));
    try {
        run_relay(arguments, configuration, signals);
    } catch (const std::exception& error) {
        if (configuration.values().at("log_format").value != "json") throw;
        configuration.options.logger->critical(util::printable(error.what(), 4000));
        return exit_for(error);
    }
    return Exit::done;
}

}  // namespace outbox::tool
