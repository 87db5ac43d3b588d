#pragma once

#include "handles.hpp"

#include <array>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <stop_token>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace outbox::kafka {

struct Topic;

/// Fetches the cluster's metadata on a thread of its own, because that call blocks. librdkafka's non-blocking
/// DescribeCluster cannot be used: it crashes on the empty answer of a broker that is starting.
class MetadataFetcher {
public:
    struct Request {
        /// Lets the caller recognise the request when it has finished. The fetcher does not use it.
        Topic* topic = nullptr;
        /// The topic to ask about, or null to learn only whether the cluster answers.
        rd_kafka_topic_t* handle = nullptr;
        /// The answer, or null if none came in time.
        MetadataHandle metadata{};

        /// The brokers that the answer lists as alive. There must be an answer.
        [[nodiscard]] std::vector<std::int32_t> brokers() const {
            std::vector<std::int32_t> ids;
            for (const auto& broker : std::span{metadata->brokers, static_cast<std::size_t>(metadata->broker_cnt)})
                ids.push_back(broker.id);
            return ids;
        }
    };

    /// `wake` is called each time a request finishes. `client` and `wake` must outlive the fetcher.
    MetadataFetcher(rd_kafka_t* client, const std::function<void()>& wake)
        : client_{client},
          creates_topics_{creates_topics(client)},
          wake_{wake},
          thread_{[this](const std::stop_token& stop) { serve(stop); }} {}

    void request(Request request) {
        const std::scoped_lock lock{mutex_};
        queued_.push_back(std::move(request));
        changed_.notify_one();
    }

    std::vector<Request> take_finished() {
        const std::scoped_lock lock{mutex_};
        return std::exchange(finished_, {});
    }

    /// Does not wait, so that several fetchers can stop in parallel.
    void request_stop() { thread_.request_stop(); }

private:
    static bool creates_topics(rd_kafka_t* client) {
        std::array<char, 8> value{};
        auto size = value.size();
        rd_kafka_conf_get(rd_kafka_conf(client), "allow.auto.create.topics", value.data(), &size);
        return std::string_view{value.data()} == "true";
    }

    /// Short, because the destructor waits for the call that is under way.
    static constexpr int timeout_ms = 400;

    MetadataHandle fetch(rd_kafka_topic_t* topic) const {
        // A request for the topics that the client knows lets the broker create them, whatever the client's settings
        // say. A request for all topics creates none.
        const bool all_topics = topic == nullptr && !creates_topics_;
        const rd_kafka_metadata_t* metadata = nullptr;
        const auto error = rd_kafka_metadata(client_, all_topics ? 1 : 0, topic, &metadata, timeout_ms);
        return MetadataHandle{error == RD_KAFKA_RESP_ERR_NO_ERROR ? metadata : nullptr};
    }

    void serve(const std::stop_token& stop) {
        std::unique_lock lock{mutex_};
        while (changed_.wait(lock, stop, [this] { return !queued_.empty(); }) && !stop.stop_requested()) {
            auto next = std::move(queued_.front());
            queued_.pop_front();
            lock.unlock();
            next.metadata = fetch(next.handle);
            lock.lock();
            finished_.push_back(std::move(next));
            wake_();
        }
    }

    rd_kafka_t* client_;
    bool creates_topics_;
    const std::function<void()>& wake_;
    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::deque<Request> queued_;
    std::vector<Request> finished_;
    std::jthread thread_;
};

}  // namespace outbox::kafka
