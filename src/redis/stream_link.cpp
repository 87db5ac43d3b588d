#include "stream_link.hpp"

#include <algorithm>
#include <iterator>

namespace outbox::redis {

void StreamLink::store_failures(const std::stop_token& stop) {
    for (; !poison_.empty(); poison_.pop_back()) {
        const auto& [place, attempts, reason] = poison_.back();
        if (group_.settle(streams_[place.stream], place.id.text(), {"add", std::to_string(attempts), reason}, stop)) {
            tally_.add(&StreamCounts::poisoned);
            has_poison_[place.stream] = true;
        }
    }
    for (; !failed_.empty(); failed_.pop_back()) {
        const auto& failure = failed_.back();
        group_.settle(streams_[failure.place.stream], failure.place.id.text(),
                      {"charge", std::to_string(failure.attempts)}, stop);
    }
}

std::vector<Reply> StreamLink::exchange(std::vector<RedisWords> commands, const std::stop_token& stop,
                                        std::size_t most_bytes) {
    store_failures(stop);
    std::vector<RedisWords> all;
    for (std::size_t i = 0; i < streams_.size(); ++i) {
        if (acknowledged_[i].empty()) continue;
        auto& command = all.emplace_back(RedisWords{"XACK", streams_[i], group_.options.group});
        command.insert(command.end(), acknowledged_[i].begin(), acknowledged_[i].end());
    }
    const auto acknowledgements = std::ssize(all);
    std::ranges::move(commands, std::back_inserter(all));
    if (all.empty()) return {};
    auto& client = group_.clients.of(streams_.front(), stop);
    if (!connection_) connection_ = client.connect(stop);
    connection_->bytes_allowed = most_bytes;
    auto replies = connection_->run(all, stop);
    connection_->bytes_allowed = SIZE_MAX;
    client.confirm(*connection_, stop);
    // An acknowledgement that is refused leaves its entry pending, to be claimed again.
    for (auto& ids : acknowledged_) ids.clear();
    return {replies.begin() + acknowledgements, replies.end()};
}

}  // namespace outbox::redis
