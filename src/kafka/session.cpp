#include "session.hpp"

#include "findings.hpp"

#include <outbox/spi/logger.hpp>

#include <algorithm>
#include <bit>
#include <unordered_set>

namespace outbox::kafka {
namespace {

using std::chrono::steady_clock;

/// How soon a change of a topic's settings is noticed, and a change of the right to fence.
constexpr std::chrono::seconds facts_life{30};
constexpr std::chrono::minutes refusal_life{10};

template <class Kind, class... Arguments>
Kind* add_to(std::vector<std::unique_ptr<Channel>>& channels, Arguments&&... arguments) {
    auto channel = std::make_unique<Kind>(std::forward<Arguments>(arguments)...);
    Kind* added = channel.get();
    channels.push_back(std::move(channel));
    return added;
}

}  // namespace

KafkaSession::KafkaSession(std::shared_ptr<const KafkaOptions> options, SessionContext context)
    : options_{std::move(options)},
      context_{std::move(context)},
      settings_{producer_settings(*options_)},
      inspector_{*options_, context_} {
    if (context_.transactional) {
        exactly_once_ = add_to<ExactlyOnceChannel>(channels_, surroundings_);
    } else if (options_->fencing != KafkaFencing::all) {
        // It connects while the first page is read.
        plain_channel(unlimited).sender.producer();
    }
}

KafkaSession::~KafkaSession() {
    inspector_.request_stop();
    for (const auto& channel : channels_) channel->request_stop();
}

Transactions& KafkaSession::transactions() {
    return exactly_once_ != nullptr ? *exactly_once_ : Session::transactions();
}

void KafkaSession::submit(std::span<const Entry> entries) {
    ++submissions_;
    unanswered_ += entries.size();
    std::vector<const Entry*>* target = nullptr;
    std::string_view topic;
    for (const auto& entry : entries) {
        if (target == nullptr || entry.topic != topic) target = &target_of(topic = entry.topic);
        target->push_back(&entry);
    }
    send();
}

void KafkaSession::send() {
    const bool was_contended = quota_.contended();
    for (const auto& channel : channels_) channel->submit();
    // An idle channel gives up its producer in a poll.
    if (quota_.contended() && !was_contended) context_.wake();
    inspector_.send();
}

std::vector<const Entry*>& KafkaSession::target_of(std::string_view topic) {
    auto found = routings_.find(topic);
    if (found == routings_.end()) found = routings_.try_emplace(std::string{topic}).first;
    auto& [name, routing] = *found;
    if (std::exchange(routing.submission, submissions_) != submissions_) routing.target = &choose_target(name, routing);
    return *routing.target;
}

/// A topic changes its channel only at a moment when nothing of it is open, which keeps its order.
std::vector<const Entry*>& KafkaSession::choose_target(const std::string& topic, Routing& routing) {
    if (!routing.waiting.empty()) return routing.waiting;
    const auto& facts = inspector_.facts(topic);
    const bool known = facts.as_of != Cutoff{};
    if (!known || steady_clock::now() > facts.as_of + facts_life) inspector_.inspect(topic);
    if (routing.channel != nullptr &&
        ((known && routing.chosen_by == facts.as_of) || !routing.channel->done_with(topic)))
        return routing.channel->incoming;
    if (!known) {
        waiting_.push_back(topic);
        return routing.waiting;
    }
    routing.channel = &choose_channel(topic, facts);
    routing.chosen_by = facts.as_of;
    return routing.channel->incoming;
}

Channel& KafkaSession::choose_channel(const std::string& topic, const TopicFacts& facts) {
    if (exactly_once_ != nullptr) return *exactly_once_;
    const auto need = need_to_fence(options_->fencing, facts.policy);
    if (need == FenceNeed::none || (need == FenceNeed::if_allowed && steady_clock::now() < fencing_refused_until_))
        return plain_channel(facts.max_bytes);
    auto& channel = fenced_[topic];
    if (channel == nullptr) {
        auto settings = settings_;
        limit_batches(settings, facts.max_bytes);
        channel = add_to<FencedChannel>(channels_, surroundings_, std::move(settings), topic, quota_);
    }
    return *channel;
}

Channel& KafkaSession::plain_channel(std::size_t max_bytes) {
    auto settings = settings_;
    // Rounded, so that there are few channels.
    if (max_bytes < number_in(settings, "batch.size")) limit_batches(settings, std::bit_floor(max_bytes));
    auto& channel = plain_[number_in(settings, "batch.size")];
    if (channel == nullptr) channel = add_to<Channel>(channels_, surroundings_, std::move(settings));
    return *channel;
}

std::vector<Result> KafkaSession::poll() {
    std::vector<Result> results;
    for (const auto& [topic, outcome, reason] : inspector_.poll()) fail_waiting(topic, outcome, reason, results);
    for (const auto& channel : channels_) channel->poll(results);
    for (const auto& [topic, channel] : fenced_) {
        if (channel->forbidden()) do_without_fence(topic, *channel, results);
    }
    if (exactly_once_ != nullptr && exactly_once_->aborted()) {
        for (const auto& topic : waiting_) fail_waiting(topic, Outcome::skipped, {}, results);
    }
    for (const auto& result : results) {
        if (result.outcome == Outcome::topic_unavailable) inspector_.forget(result.entry->topic);
    }
    unanswered_ -= results.size();
    release_waiting();
    send();
    return results;
}

void KafkaSession::release_waiting() {
    for (const auto& topic : std::exchange(waiting_, {})) {
        auto& routing = routings_.at(topic);
        const auto entries = std::exchange(routing.waiting, {});
        if (entries.empty()) continue;
        auto& target = choose_target(topic, routing);
        target.insert(target.end(), entries.begin(), entries.end());
    }
}

void KafkaSession::fail_waiting(const std::string& topic, Outcome outcome, const std::string& reason,
                                std::vector<Result>& results) {
    std::unordered_set<LaneId> stopped;
    for (const auto* entry : std::exchange(routings_[topic].waiting, {}))
        results.push_back(stopped.insert(entry->lane).second ? Result{entry, outcome, reason}
                                                             : Result{entry, Outcome::skipped});
}

void KafkaSession::do_without_fence(const std::string& topic, FencedChannel& channel, std::vector<Result>& results) {
    const auto& facts = inspector_.facts(topic);
    const auto need = need_to_fence(options_->fencing, facts.policy);
    const auto problem = why_unfenced(name_in_kafka(*options_, topic), need);
    if (need == FenceNeed::required || facts.as_of == Cutoff{}) return channel.park(problem, results);
    if (need == FenceNeed::if_allowed) context_.logger->warn(context_.reader.label() + " cannot fence", problem);
    fencing_refused_until_ = steady_clock::now() + refusal_life;
    auto& routing = routings_.at(topic);
    routing.channel = &plain_channel(facts.max_bytes);
    std::ranges::copy(channel.take_back(), std::back_inserter(routing.channel->incoming));
}

void KafkaSession::commit_staged() {
    for (const auto& [topic, channel] : fenced_) channel->commit_staged();
}

std::vector<Settlement> KafkaSession::take_settlements() {
    std::vector<Settlement> settlements;
    for (const auto& [topic, channel] : fenced_) {
        if (auto settlement = channel->take_settlement()) settlements.push_back(std::move(*settlement));
    }
    return settlements;
}

std::string KafkaSession::outage() const {
    for (const auto& [size, channel] : plain_) {
        if (!channel->sender.outage().empty()) return channel->sender.outage();
    }
    return {};
}

}  // namespace outbox::kafka
