#pragma once

#include "checker.hpp"
#include "stage.hpp"

#include <deque>
#include <sstream>
#include <string>

namespace chaos {

/// Reads every destination from its beginning, for the checker.
class Consumers {
public:
    Consumers(Stage& stage, Checker& checker) : stream_{stage.stream}, checker_{checker} {
        for (const auto& topic : std::span{topics}.first(kafka_topics))
            readers_.emplace_back(topic.name, KafkaCluster::partitions, stage.kafka.addresses(false));
    }

    /// Whether anything new had come.
    bool poll() {
        const auto before = records_;
        for (auto& reader : readers_) {
            reader.poll([&](const rd_kafka_message_t& record) {
                see({static_cast<const char*>(record.payload), record.len},
                    rd_kafka_message_timestamp(&record, nullptr));
            });
        }
        while (poll_stream()) {
        }
        return records_ > before;
    }

private:
    bool poll_stream() {
        constexpr auto ids_and_numbers = R"(
            local found = {}
            for _, entry in ipairs(redis.call('XRANGE', KEYS[1], '(' .. ARGV[1], '+', 'COUNT', 2000)) do
                local fields = {}
                for i = 1, #entry[2], 2 do fields[entry[2][i]] = entry[2][i + 1] end
                found[#found + 1] = entry[1] .. ' ' .. ((fields.payload or ''):match('^%d+') or 'none')
            end
            return 'found ' .. table.concat(found, ' '))";
        std::istringstream reply{stream_.command({"EVAL", ids_and_numbers, "1", topics[stream_topic].name, last_id_})};
        std::string word;
        if (reply >> word; word != "found") throw std::runtime_error{"cannot read the stream: " + reply.str()};
        const auto before = records_;
        while (reply >> last_id_ >> word) see(word, std::stoll(last_id_));
        return records_ > before;
    }

    void see(std::string_view payload, std::int64_t milliseconds) {
        checker_.see(line_number(payload), WallTime{std::chrono::milliseconds{milliseconds}});
        ++records_;
    }

    SentinelPair& stream_;
    Checker& checker_;
    std::deque<support::TopicReader> readers_;
    std::string last_id_ = "0-0";
    std::size_t records_ = 0;
};

}  // namespace chaos
