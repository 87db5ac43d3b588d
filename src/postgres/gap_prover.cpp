#include "gap_prover.hpp"

#include "embedded_sql.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace outbox::postgres {
namespace {

using std::chrono::steady_clock;

/// Reading `pg_locks` briefly stops every other locker.
constexpr std::chrono::milliseconds sample_interval{50};
constexpr std::chrono::milliseconds sleeper_age{200};

}  // namespace

GapProver::Proof GapProver::before_read(const Ranges& open, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    if (!open.empty() && std::prev(open.end())->last > proof_.settled &&
        steady_clock::now() >= sampled_at_ + sample_interval) {
        lock.unlock();
        if (const std::unique_lock sampling{sampling_, std::try_to_lock}) sample(stop);
        lock.lock();
    }
    return proof_;
}

void GapProver::sample(const std::stop_token& stop) {
    std::vector<std::string> old;
    std::unique_lock lock{mutex_};
    for (const auto& [name, writer] : writers_) {
        if (steady_clock::now() >= writer.first_seen + sleeper_age) old.push_back(name);
    }
    lock.unlock();
    // The mark must be durable: after a crash, positions above what is durable are issued again.
    const auto results = database_.run_all(stop, database_.query("SELECT @schema@.timeline(), @schema@.raise_passed()"),
                                           database_.query(sql::writers, {Value::array(old)}),
                                           database_.query("SELECT @schema@.make_durable()"));
    auto marks = results[0].only();
    const Timeline timeline = marks.number();

    lock.lock();
    sampled_at_ = steady_clock::now();
    if (timeline != proof_.timeline) {
        proof_ = {.timeline = timeline};
        mark_ = 0;
        writers_.clear();
    }
    const Position previous_mark = std::exchange(mark_, marks.number());
    Position settled = mark_;
    Position quiet = mark_;
    std::vector<std::int64_t> sleepers;
    const auto earlier = std::exchange(writers_, {});
    for (int i = 0; i < results[1].size(); ++i) {
        auto row = results[1][i];
        const auto name = row.text();
        // A restart renames a prepared transaction, so it may be any writer that we saw before.
        Writer writer{name.starts_with("-1/") ? 0 : previous_mark, sampled_at_};
        if (const auto known = earlier.find(name); known != earlier.end()) writer = known->second;
        writer.pid = row.number();
        writers_.emplace(name, writer);
        settled = std::min(settled, writer.mark);
        if (row.next_is_null()) {
            quiet = std::min(quiet, writer.mark);
        } else {
            sleepers.push_back(row.number());
        }
    }
    std::ranges::sort(sleepers);
    if (sleepers != proof_.sleepers) proof_.dormant = std::make_shared<const Ranges>();
    proof_.settled = std::max(proof_.settled, settled);
    proof_.quiet = sleepers.empty() ? 0 : quiet;
    proof_.sleepers = std::move(sleepers);
}

void GapProver::found_absent(const Proof& proof, const Ranges& absent) {
    const auto fresh = absent.up_to(proof.quiet) - Ranges{{1, proof.settled}};
    const std::scoped_lock lock{mutex_};
    if (fresh.empty() || proof.timeline != proof_.timeline || proof.sleepers != proof_.sleepers) return;
    proof_.dormant = std::make_shared<const Ranges>(*proof_.dormant | fresh);
}

void GapProver::outdated(const Proof& proof, Timeline timeline) {
    const std::scoped_lock lock{mutex_};
    if (proof.timeline != proof_.timeline || proof.sleepers != proof_.sleepers) return;
    proof_ = {.timeline = timeline, .settled = timeline == proof.timeline ? proof_.settled : 0};
    if (timeline == proof.timeline) return;
    mark_ = 0;
    writers_.clear();
}

std::vector<std::string> GapProver::troubles() const {
    const std::scoped_lock lock{mutex_};
    std::vector<std::string> found;
    // With no gaps to close, sampling stops, and the last sample says nothing about the present.
    if (steady_clock::now() > sampled_at_ + std::chrono::seconds{5}) return found;
    for (const auto& [name, writer] : writers_) {
        const auto age = sampled_at_ - writer.first_seen;
        if (age < database_.options.long_transaction) continue;
        found.push_back(fmt::format(
            "{} enqueued and has been open for {} s, which keeps later gaps open: commit it or roll it back",
            writer.pid == 0 ? "a prepared transaction"
                            : fmt::format("the transaction of PostgreSQL process {}", writer.pid),
            age / std::chrono::seconds{1}));
    }
    return found;
}

}  // namespace outbox::postgres
