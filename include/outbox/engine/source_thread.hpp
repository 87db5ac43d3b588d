#pragma once

#include <outbox/engine/source_copier.hpp>
#include <outbox/service/component.hpp>
#include <outbox/util/worker.hpp>

#include <memory>
#include <stop_token>
#include <utility>

namespace outbox::detail {

/// Gives a `SourceCopier` a thread, and a place in the outbox's start and stop.
class SourceThread final : public Component {
public:
    SourceThread(Clock& clock, std::unique_ptr<SourceCopier> copier) : clock_{clock}, copier_{std::move(copier)} {}

    ~SourceThread() override { ending_.request_stop(); }

    void start(const std::stop_token& cancelled) override {
        worker_.reset();
        ending_ = {};
        copier_->prepare(cancelled);
        const auto step = [this, ending = ending_.get_token()](const auto&) -> std::optional<TimePoint> {
            if (!ending.stop_requested()) return copier_->step(ending);
            copier_->close();
            return std::nullopt;
        };
        worker_ = std::make_unique<util::Worker>(clock_, copier_->signal(), step);
    }

    bool stop(Cutoff deadline) override {
        ending_.request_stop();
        copier_->signal().raise();
        return worker_->wait_until(deadline);
    }

private:
    Clock& clock_;
    std::unique_ptr<SourceCopier> copier_;
    /// Unlike the worker's own token, this leaves it one more step, in which the source leaves its group.
    std::stop_source ending_;
    std::unique_ptr<util::Worker> worker_;
};

}  // namespace outbox::detail
