#include "gap_sampler.hpp"

#include "embedded_sql.hpp"

namespace outbox::postgres {
namespace {

using std::chrono::steady_clock;

GapProver::Writer writer_of(Row& row) {
    return {.virtual_id = row.text(), .pid = row.number(), .transaction_id = row.maybe_number()};
}

}  // namespace

GapSampler::Proof GapSampler::prove(const Ranges& open, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    if (!prover_.wants_sample(open, steady_clock::now())) return prover_.proof();
    // A read does not wait for another thread's sample, because an older proof is still safe.
    if (const std::unique_lock sampling{sampling_, std::try_to_lock}) {
        const auto long_lived = prover_.long_lived_writers(steady_clock::now());
        lock.unlock();
        const auto sample = take_sample(long_lived, stop);
        lock.lock();
        prover_.add_sample(sample, steady_clock::now());
    }
    return prover_.proof();
}

void GapSampler::on_absent(const Proof& used, const Ranges& absent) {
    const std::scoped_lock lock{mutex_};
    prover_.on_absent(used, absent);
}

void GapSampler::on_outdated(const Proof& used, Timeline found) {
    const std::scoped_lock lock{mutex_};
    prover_.on_outdated(used, found);
}

std::vector<std::string> GapSampler::list_troubles() const {
    const std::scoped_lock lock{mutex_};
    return prover_.list_troubles(database_.options.long_transaction, steady_clock::now());
}

GapProver::Sample GapSampler::take_sample(const std::vector<std::string>& long_lived, const std::stop_token& stop) {
    // The mark must be durable, because the positions that were not durable are issued again after a crash.
    const auto results = database_.run_all(stop, database_.query("SELECT @schema@.timeline(), @schema@.raise_passed()"),
                                           database_.query(sql::writers, {Value::array(long_lived)}),
                                           database_.query("SELECT @schema@.make_durable()"));
    auto row = results[0].only();
    return {.timeline = row.number(), .mark = row.number(), .writers = results[1].map(writer_of)};
}

}  // namespace outbox::postgres
