#include "daemon.hpp"

#include <outbox/outbox.hpp>

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <future>

namespace outbox::tool {
namespace {

sigset_t stop_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

}  // namespace

void hold_stop_signals() {
    const auto signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

bool run_until_signalled(Outbox& box) {
    std::atomic<bool> signalled = false;
    auto stopped = std::async(std::launch::async, [&] {
        const auto signals = stop_signals();
        int received = 0;
        sigwait(&signals, &received);
        signalled = true;
        return box.stop().clean();
    });
    try {
        box.start();
    } catch (...) {
        if (!signalled) {
            kill(getpid(), SIGTERM);
            throw;
        }
    }
    return stopped.get();
}

}  // namespace outbox::tool
