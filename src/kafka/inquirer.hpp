#pragma once

#include "handles.hpp"
#include "outgoing.hpp"

#include <outbox/clock.hpp>

#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace outbox::kafka {

/// Asks the cluster for metadata, on a thread of its own since that call blocks. librdkafka's non-blocking
/// DescribeCluster and DescribeTopics will not do: they crash on the empty answer of a broker that is starting.
class Inquirer {
public:
    struct Inquiry {
        /// Null to ask only for a sign of life.
        Topic* topic = nullptr;
        rd_kafka_topic_t* handle = nullptr;
        /// Null if there was no answer in time.
        Handle<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> answer{};
    };

    /// `wake` is called after each inquiry. Both outlive this.
    Inquirer(rd_kafka_t* client, bool creates_topics, const std::function<void()>& wake)
        : client_{client},
          creates_topics_{creates_topics},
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

private:
    /// The destructor waits for one call at most.
    static constexpr int timeout_ms = 400;

    const rd_kafka_metadata_t* fetch(rd_kafka_topic_t* topic, int limit_ms) const {
        const rd_kafka_metadata_t* metadata = nullptr;
        // Asked about the topics that it knows, librdkafka lets the broker create them whatever its settings say.
        const int all_topics = topic == nullptr && !creates_topics_ ? 1 : 0;
        return rd_kafka_metadata(client_, all_topics, topic, &metadata, limit_ms) == RD_KAFKA_RESP_ERR_NO_ERROR
                   ? metadata
                   : nullptr;
    }

    void serve(const std::stop_token& stop) {
        const std::stop_callback interrupt{stop, [this] { asked_.raise(); }};
        // A new producer asks for its id when metadata comes from a broker that it is still connected to, and
        // otherwise only after 500 ms. The first answer comes too early for that.
        for (int i = 0; i < 3 && !stop.stop_requested(); ++i) Inquiry{}.answer.reset(fetch(nullptr, 100));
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
            inquiry.answer.reset(fetch(inquiry.handle, timeout_ms));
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
