#pragma once

#include "handles.hpp"

#include <outbox/base/clock.hpp>

#include <array>
#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace outbox::kafka {

struct Topic;

/// Asks the cluster for metadata, on a thread of its own since that call blocks. librdkafka's non-blocking
/// DescribeCluster and DescribeTopics will not do: they crash on the empty answer of a broker that is starting.
class Inquirer {
public:
    struct Inquiry {
        /// The asker's own.
        Topic* topic = nullptr;
        /// Null to ask only for a sign of life.
        rd_kafka_topic_t* handle = nullptr;
        /// Null if there was no answer in time.
        Handle<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> answer{};

        /// The brokers that the answer names as alive.
        [[nodiscard]] std::vector<std::int32_t> brokers() const {
            std::vector<std::int32_t> ids;
            for (const auto& broker : std::span{answer->brokers, static_cast<std::size_t>(answer->broker_cnt)})
                ids.push_back(broker.id);
            return ids;
        }
    };

    /// `wake` is called after each inquiry. Both outlive this.
    Inquirer(rd_kafka_t* client, const std::function<void()>& wake)
        : client_{client},
          creates_topics_{creates_topics(client)},
          wake_{wake},
          thread_{[this](const std::stop_token& stop) { serve(stop); }} {}

    void ask(Inquiry inquiry) {
        const std::scoped_lock lock{mutex_};
        open_.push_back(std::move(inquiry));
        asked_.raise();
    }

    std::vector<Inquiry> take_finished() {
        const std::scoped_lock lock{mutex_};
        return std::exchange(finished_, {});
    }

    /// So that several can end side by side.
    void request_stop() { thread_.request_stop(); }

private:
    static bool creates_topics(rd_kafka_t* client) {
        std::array<char, 8> value{};
        auto size = value.size();
        rd_kafka_conf_get(rd_kafka_conf(client), "allow.auto.create.topics", value.data(), &size);
        return std::string_view{value.data()} == "true";
    }

    /// The destructor waits for one call at most.
    static constexpr int timeout_ms = 400;

    const rd_kafka_metadata_t* fetch(rd_kafka_topic_t* topic) const {
        const rd_kafka_metadata_t* metadata = nullptr;
        // Asked about the topics that it knows, librdkafka lets the broker create them whatever its settings say.
        const int all_topics = topic == nullptr && !creates_topics_ ? 1 : 0;
        return rd_kafka_metadata(client_, all_topics, topic, &metadata, timeout_ms) == RD_KAFKA_RESP_ERR_NO_ERROR
                   ? metadata
                   : nullptr;
    }

    void serve(const std::stop_token& stop) {
        const std::stop_callback interrupt{stop, [this] { asked_.raise(); }};
        while (!stop.stop_requested()) {
            std::unique_lock lock{mutex_};
            if (open_.empty()) {
                lock.unlock();
                asked_.wait();
                continue;
            }
            auto inquiry = std::move(open_.front());
            open_.pop_front();
            lock.unlock();
            inquiry.answer.reset(fetch(inquiry.handle));
            lock.lock();
            finished_.push_back(std::move(inquiry));
            wake_();
        }
    }

    rd_kafka_t* client_;
    bool creates_topics_;
    const std::function<void()>& wake_;
    std::mutex mutex_;
    Signal asked_;
    std::deque<Inquiry> open_;
    std::vector<Inquiry> finished_;
    std::jthread thread_;
};

}  // namespace outbox::kafka
