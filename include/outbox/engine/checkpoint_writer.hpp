#pragma once

#include <outbox/admin/log_count.hpp>
#include <outbox/admin/scans.hpp>
#include <outbox/engine/crash_guard.hpp>
#include <outbox/engine/intent.hpp>
#include <outbox/engine/pipeline.hpp>
#include <outbox/spi/backend.hpp>
#include <outbox/spi/publisher.hpp>

#include <optional>
#include <stop_token>
#include <string>
#include <utility>

namespace outbox::detail {

/// Writes a relay's progress to the store. Calls throw `StoreError` once the lease has passed to another.
///
/// With transactions, progress is written twice: as an intent before the destination commits, and for real
/// after. Whoever finds an intent asks the destination whether it committed. The destination holds no position,
/// so a store that went back in time can cause a repeat but never a skip.
class CheckpointWriter {
public:
    /// `transactions` is null for at-least-once.
    CheckpointWriter(OutboxBackend& store, Loaded loaded, Transactions* transactions, std::stop_token stop)
        : store_{store},
          fence_{loaded.fence},
          stored_{std::move(loaded.checkpoint)},
          transactions_{transactions},
          stop_{std::move(stop)} {
        if (transactions_ != nullptr && !stored_.intent.empty()) intent_ = decode_intent(stored_.intent);
    }

    [[nodiscard]] const Lease& lease() const { return fence_.lease; }
    [[nodiscard]] const Checkpoint& stored() const { return stored_; }
    [[nodiscard]] bool transactional() const { return transactions_ != nullptr; }
    [[nodiscard]] bool aborted() const { return transactional() && transactions_->aborted(); }

    /// Settles what the last owner left open. Call it until it is true, before anything is sent.
    bool recover() {
        std::optional<bool> committed = false;
        if (transactional()) committed = transactions_->recover(intent_ ? intent_->receipt : "");
        if (!committed) return false;
        // The write also checks the lease. If that is gone, our recovery has just fenced the rightful owner, and we
        // must stop.
        if (transactional() || (!stored_.intent.empty() && !CrashGuard::is_note(stored_.intent))) {
            write(*committed ? without_erased(intent_.value().change) : Change{{stored_.cursor, stored_.parked}});
        }
        intent_.reset();
        return true;
    }

    /// Stores a change that depends on no open transaction.
    void store(const Change& change) {
        if (change.checkpoint != stored_ || !change.hold.empty() || !change.release.empty()) write(change);
    }

    /// Commits the open transaction together with the pipeline's progress. Call it until it is true or the
    /// transaction has aborted, and submit nothing meanwhile.
    bool commit_transaction(Pipeline& pipeline) {
        if (!intent_) {
            auto receipt = transactions_->seal();
            if (!receipt || pipeline.in_flight().count() > 0) return false;
            intent_ = {std::move(*receipt), pipeline.take_change()};
            write({{stored_.cursor, stored_.parked, encode_intent(*intent_)}});
        }
        if (!transactions_->commit()) return false;
        write(std::exchange(intent_, std::nullopt).value().change);
        return true;
    }

private:
    /// A stored intent can name a message that an operator has erased since. The store would refuse to hold that.
    [[nodiscard]] Change without_erased(Change change) const {
        std::vector<Position> positions(change.hold.size());
        std::ranges::transform(change.hold, positions.begin(), &Hold::position);
        std::set<Position> in_log;
        const auto note = [&](const Entry& entry) { return in_log.insert(entry.position), false; };
        LogCounter{store_, note, stop_}.count(Ranges::of(std::move(positions)), LogCounter::exact);
        std::erase_if(change.hold, [&](const Hold& hold) {
            return !in_log.contains(hold.position) &&
                   held_copy(store_, lease().reader, {hold.position, hold.lane}, stop_, false).entries.empty();
        });
        return change;
    }

    void write(const Change& change) {
        if (!store_.commit(fence_, change, stop_)) throw StoreError{"its lease is no longer valid"};
        ++fence_.serial;
        stored_ = change.checkpoint;
    }

    OutboxBackend& store_;
    Fence fence_;
    Checkpoint stored_;
    Transactions* transactions_;
    std::stop_token stop_;
    std::optional<Intent> intent_;
};

}  // namespace outbox::detail
