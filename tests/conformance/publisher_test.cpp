// Runs the publishers' conformance suite on every publisher.

#include "support/fixtures.hpp"
#include "support/kafka.hpp"

#include <outbox/kafka.hpp>
#include <outbox/testing/publisher_conformance.hpp>

using namespace support;

namespace {

class KafkaDestination final : public Destination {
public:
    std::shared_ptr<Publisher> publisher() override {
        return std::make_shared<KafkaPublisher>(KafkaOptions{.brokers = brokers(), .topic_timeout = 1min});
    }

    std::string create_topic() override { return KafkaAdmin{}.create_topic({{"max.message.bytes", "20000"}}, 2); }

    Strings arrived(const std::string& topic, const std::string& key) override {
        return readers_.try_emplace(topic, topic, 2).first->second.firsts(key);
    }

    [[nodiscard]] Outcome failure() const override { return Outcome::rejected; }
    void spoil(Message& message) override { message.payload = std::string(30'000, 'x'); }

private:
    std::map<std::string, TopicReader> readers_;
};

/// A key of another type in a stream's place refuses the whole topic.
class StreamsDestination final : public Destination {
public:
    explicit StreamsDestination(Strings waive) : waive_{std::move(waive)} {}

    std::shared_ptr<Publisher> publisher() override {
        return std::make_shared<RedisStreamPublisher>(redis_.options, StreamPublisherOptions{.waive = waive_});
    }

    std::string create_topic() override { return unique_name(); }

    Strings arrived(const std::string& topic, const std::string& key) override {
        Strings all;
        for (const auto& entry : redis_.query({"XRANGE", topic, "-", "+"}).elements) {
            std::map<std::string, std::string> fields;
            const auto& words = entry.elements.at(1).elements;
            for (std::size_t i = 0; i < words.size(); i += 2) fields[words[i].text] = words.at(i + 1).text;
            if (fields["key"] == key) all.push_back(fields["payload"]);
        }
        return all;
    }

    [[nodiscard]] Outcome failure() const override { return Outcome::topic_unavailable; }

    void spoil(Message& message) override {
        redis_.query({"COPY", message.topic, message.topic + ":kept"});
        redis_.query({"SET", message.topic, "in the way"});
    }

    void mend(const std::string& topic) override {
        if (redis_.query({"EXISTS", topic + ":kept"}).integer == 1) {
            redis_.query({"RENAME", topic + ":kept", topic});
        } else {
            redis_.query({"DEL", topic});
        }
    }

private:
    Strings waive_;
    RedisStore redis_;
};

class HandlersDestination final : public Destination {
public:
    explicit HandlersDestination(Outcome failure) : failure_{failure} {}

    std::shared_ptr<Publisher> publisher() override {
        auto handlers = std::make_shared<Handlers>();
        handlers->on("*", [this](const Event& event) {
            if (event.payload == "bad" && failure_ == Outcome::rejected) throw Reject{"no good"};
            if (event.payload == "bad") throw std::runtime_error{"no good"};
            const std::scoped_lock lock{mutex_};
            lanes_[lane_of(event)].emplace_back(event.payload.value());
        });
        return handlers;
    }

    std::string create_topic() override { return unique_name(); }

    Strings arrived(const std::string& topic, const std::string& key) override {
        const std::scoped_lock lock{mutex_};
        return lanes_[lane_of(topic, key)];
    }

    [[nodiscard]] Outcome failure() const override { return failure_; }
    void spoil(Message& message) override { message.payload = "bad"; }

private:
    Outcome failure_;
    std::mutex mutex_;
    std::map<LaneId, Strings> lanes_;
};

class RecordingDestination final : public Destination {
public:
    RecordingDestination() { recording_->script(failing("bad", Outcome::rejected)); }

    std::shared_ptr<Publisher> publisher() override { return recording_; }
    std::string create_topic() override { return unique_name(); }

    Strings arrived(const std::string& topic, const std::string& key) override {
        Strings all;
        for (const auto& [id, message] : recording_->deliveries()) {
            if (message.topic == topic && message.key == key) all.push_back(message.payload.value());
        }
        return all;
    }

    [[nodiscard]] Outcome failure() const override { return Outcome::rejected; }
    void spoil(Message& message) override { message.payload = "bad"; }

private:
    std::shared_ptr<RecordingPublisher> recording_ = std::make_shared<RecordingPublisher>();
};

}  // namespace

std::unique_ptr<Destination> outbox::testing::destination_under_test() {
    const std::string kind =
        GENERATE("recording", "rejecting handlers", "failing handlers", "streams", "unfenced streams", "kafka");
    UNSCOPED_INFO("on " << kind);
    if (kind == "recording") return std::make_unique<RecordingDestination>();
    if (kind == "rejecting handlers") return std::make_unique<HandlersDestination>(Outcome::rejected);
    if (kind == "failing handlers") return std::make_unique<HandlersDestination>(Outcome::retry);
    if (kind == "streams") return std::make_unique<StreamsDestination>(Strings{});
    if (kind == "unfenced streams") return std::make_unique<StreamsDestination>(Strings{"fencing"});
    return std::make_unique<KafkaDestination>();
}
