#pragma once

#include <outbox/message/message.hpp>
#include <outbox/spi/publisher.hpp>

#include <memory>
#include <string>
#include <vector>

namespace outbox::testing {

/// A destination with its publisher, so that one test can run on every publisher.
class Destination {
public:
    Destination() = default;
    Destination(const Destination&) = delete;
    Destination& operator=(const Destination&) = delete;
    virtual ~Destination() = default;

    virtual std::shared_ptr<Publisher> publisher() = 0;

    /// A new, empty topic that takes messages.
    virtual std::string create_topic() = 0;

    /// The payloads of that key so far, in the order that they arrived. Leave out the repeats of an id.
    virtual std::vector<std::string> arrived(const std::string& topic, const std::string& key) = 0;

    /// How a spoiled message is answered. That is `rejected` or `retry` if the destination can fail a single message,
    /// and `topic_unavailable` if it can only refuse a whole topic.
    [[nodiscard]] virtual Outcome failure() const = 0;

    /// Makes the message fail: by changing its payload, or by making its topic refuse everything until `mend`.
    virtual void spoil(Message& message) = 0;

    /// Lets a topic take messages again, with all that it had before `spoil`.
    virtual void mend(const std::string& /*topic*/) {}
};

}  // namespace outbox::testing
