#include "session.hpp"

#include "fencing_policy.hpp"

#include <outbox/spi/logger.hpp>

#include <algorithm>
#include <bit>
#include <unordered_set>

namespace outbox::kafka {
namespace {

using std::chrono::steady_clock;

/// A change of a topic's configuration is noticed within this time.
constexpr std::chrono::seconds config_lifetime{30};
/// After the cluster has refused to fence, optional fencing is not tried again for this long.
constexpr std::chrono::minutes refusal_lifetime{10};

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
      topic_configs_{*options_, context_} {
    if (context_.transactional) {
        exactly_once_ = add_to<ExactlyOnceChannel>(channels_, channel_context_);
    } else if (options_->fencing != KafkaFencing::all) {
        // The producer is created now, so that it connects while the relay reads the first page.
        plain_channel(unlimited).sender.producer();
    }
}

KafkaSession::~KafkaSession() {
    topic_configs_.request_stop();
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
    // An idle channel releases its producer only in a poll.
    if (quota_.contended() && !was_contended) context_.wake();
    topic_configs_.send_request();
}

std::vector<const Entry*>& KafkaSession::target_of(std::string_view topic) {
    auto found = routings_.find(topic);
    if (found == routings_.end()) found = routings_.try_emplace(std::string{topic}).first;
    auto& [name, routing] = *found;
    if (std::exchange(routing.submission, submissions_) != submissions_) routing.target = &choose_target(name, routing);
    return *routing.target;
}

/// A topic changes its channel only when all its entries have their final outcome, which keeps them in order.
std::vector<const Entry*>& KafkaSession::choose_target(const std::string& topic, Routing& routing) {
    if (!routing.waiting.empty()) return routing.waiting;
    const auto& config = topic_configs_.get(topic);
    const bool known = config.as_of != Cutoff{};
    if (!known || steady_clock::now() > config.as_of + config_lifetime) topic_configs_.refresh(topic);
    const bool choice_is_current = known && routing.config_as_of == config.as_of;
    if (routing.channel != nullptr && (choice_is_current || !routing.channel->done_with(topic)))
        return routing.channel->incoming;
    if (!known) {
        waiting_.push_back(topic);
        return routing.waiting;
    }
    routing.channel = &choose_channel(topic, config);
    routing.config_as_of = config.as_of;
    return routing.channel->incoming;
}

Channel& KafkaSession::choose_channel(const std::string& topic, const TopicConfig& config) {
    if (exactly_once_ != nullptr) return *exactly_once_;
    const auto need = need_to_fence(options_->fencing, config.policy);
    if (need == FenceNeed::none || (need == FenceNeed::if_allowed && steady_clock::now() < fencing_refused_until_))
        return plain_channel(config.max_bytes);
    auto& channel = fenced_[topic];
    if (channel == nullptr) {
        auto settings = settings_;
        limit_batches(settings, config.max_bytes);
        channel = add_to<FencedChannel>(channels_, channel_context_, std::move(settings), topic, quota_);
    }
    return *channel;
}

Channel& KafkaSession::plain_channel(std::size_t max_bytes) {
    auto settings = settings_;
    // The size is rounded down to a power of two, so that there are few channels.
    if (max_bytes < number_in(settings, "batch.size")) limit_batches(settings, std::bit_floor(max_bytes));
    auto& channel = plain_[number_in(settings, "batch.size")];
    if (channel == nullptr) channel = add_to<Channel>(channels_, channel_context_, std::move(settings));
    return *channel;
}

std::vector<Result> KafkaSession::poll() {
    std::vector<Result> results;
    for (const auto& [topic, outcome, reason] : topic_configs_.poll()) fail_waiting(topic, outcome, reason, results);
    for (const auto& channel : channels_) channel->poll(results);
    for (const auto& [topic, channel] : fenced_) {
        if (channel->forbidden()) handle_forbidden_fencing(topic, *channel, results);
    }
    if (exactly_once_ != nullptr && exactly_once_->aborted()) {
        for (const auto& topic : waiting_) fail_waiting(topic, Outcome::skipped, {}, results);
    }
    for (const auto& result : results) {
        if (result.outcome == Outcome::topic_unavailable) topic_configs_.invalidate(result.entry->topic);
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
    std::unordered_set<LaneId> failed_lanes;
    for (const auto* entry : std::exchange(routings_[topic].waiting, {})) {
        if (failed_lanes.insert(entry->lane).second) {
            results.push_back({.entry = entry, .outcome = outcome, .reason = reason});
        } else {
            results.push_back({.entry = entry, .outcome = Outcome::skipped});
        }
    }
}

/// Parks the topic if it must be fenced, and otherwise moves its entries to a channel with no transactions.
void KafkaSession::handle_forbidden_fencing(const std::string& topic, FencedChannel& channel,
                                            std::vector<Result>& results) {
    const auto& config = topic_configs_.get(topic);
    const auto need = need_to_fence(options_->fencing, config.policy);
    const auto problem = explain_unfenced(name_in_kafka(*options_, topic), need);
    if (need == FenceNeed::required || config.as_of == Cutoff{}) return channel.park(problem, results);
    if (need == FenceNeed::if_allowed) context_.logger->warn(context_.reader.label() + " cannot fence", problem);
    fencing_refused_until_ = steady_clock::now() + refusal_lifetime;
    auto& routing = routings_.at(topic);
    routing.channel = &plain_channel(config.max_bytes);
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
