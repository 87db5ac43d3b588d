#include "workload.hpp"

#include "support/server.hpp"

#include <outbox/testing/eventually.hpp>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <format>
#include <stdexcept>
#include <unordered_map>

namespace bench {
namespace {

using namespace std::chrono_literals;

/// SplitMix64.
std::uint64_t next_random(std::uint64_t& state) {
    auto bits = state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27U) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31U;
}

/// A virtual machine may hand free memory back to its host, and then pay dearly for each page that it uses again.
/// That would fall on whichever side makes the broker's files grow fastest.
void warm_free_memory() {
    std::vector<char> block(std::size_t{1} << 30U, 1);
    asm volatile("" : : "r"(block.data()) : "memory");
}

constexpr std::string_view event_start = R"({"number":)";

outbox::Message event(const std::string& topic, std::size_t number, std::size_t keys, std::uint64_t state) {
    const auto hex = [&] { return std::format("{:016x}", next_random(state)); };
    const auto customer = std::format("customer-{}", next_random(state) % keys);
    const auto size = 200 + (next_random(state) % 401);
    auto payload = std::format(R"({}{},"customer":"{}","currency":"EUR","items":[)", event_start, number, customer);
    while (payload.size() + 80 < size)
        payload += std::format(R"({{"sku":"{}","cents":{}}},)", hex(), next_random(state) % 100'000);
    payload.back() = ']';
    payload += R"(,"note":")";
    payload.resize(size - 2, '.');
    return {topic,
            customer,
            payload + "\"}",
            {{"type", "OrderPlaced"}, {"traceparent", std::format("00-{}{}-{}-01", hex(), hex(), hex())}}};
}

}  // namespace

outbox::Message Workload::message(const std::string& topic, std::size_t number) const {
    std::uint64_t state = number << 20U;
    if (events) return event(topic, number, keys, state);
    std::string payload(payload_bytes, '\0');
    for (std::size_t at = 0; at < payload_bytes; at += 8) {
        const std::uint64_t word = at == 0 ? number : next_random(state);
        std::memcpy(&payload[at], &word, std::min<std::size_t>(8, payload_bytes - at));
    }
    const auto key = next_random(state) % keys;
    outbox::Message made{topics == 1 ? topic : topic + '.' + std::to_string(key % topics), "key-" + std::to_string(key),
                         std::move(payload)};
    for (std::size_t i = 0; i < headers; ++i)
        made.headers.push_back({"header-" + std::to_string(i), "a value of some length"});
    return made;
}

void Workload::in_batches(const std::string& topic,
                          const std::function<void(const std::vector<outbox::Message>&)>& write) const {
    const auto size = std::clamp<std::size_t>(4'000'000 / payload_bytes, 1, 5000);
    for (std::size_t first = 0; first < count; first += size) {
        std::vector<outbox::Message> batch;
        for (auto number = first; number < std::min(first + size, count); ++number) {
            batch.push_back(message(topic, number));
            if (oversized_after > 0 && (number + 1) % oversized_after == 0)
                batch.push_back({topic, std::format("oversized-{}", number), std::string(oversized_bytes, 'x')});
        }
        write(batch);
    }
}

std::uint64_t number_of(std::string_view payload) {
    std::uint64_t number = 0;
    if (payload.starts_with(event_start)) {
        std::from_chars(payload.data() + event_start.size(), payload.data() + payload.size(), number);
    } else {
        std::memcpy(&number, payload.data(), std::min(sizeof number, payload.size()));
    }
    return number;
}

Sink::Sink(const std::string& name, support::KafkaSettings config) {
    config["message.timestamp.type"] = "LogAppendTime";
    topic_ = admin_.create_topic(config, 12, name);
    warm_free_memory();
}

Sink::~Sink() {
    support::best_effort([this] { admin_.delete_topic(topic_); });
}

void Sink::await(std::size_t count) {
    auto progress_at = std::chrono::steady_clock::now();
    for (std::int64_t size = 0; std::cmp_less(size, count);) {
        std::this_thread::sleep_for(300ms);
        const auto now = std::chrono::steady_clock::now();
        if (const auto before = std::exchange(size, admin_.size(topic_)); size > before) progress_at = now;
        if (now > progress_at + 2min) throw std::runtime_error{"delivery stopped at " + std::to_string(size)};
    }
}

double Sink::check(std::size_t count, bool ordered) {
    support::TopicReader reader{topic_};
    std::vector<bool> seen(count);
    std::unordered_map<std::string, std::uint64_t> latest;
    std::size_t received = 0;
    std::int64_t first = INT64_MAX;
    std::int64_t last = 0;
    const auto visit = [&](const rd_kafka_message_t& record) {
        const auto number = number_of({static_cast<const char*>(record.payload), record.len});
        if (number >= count || seen[number]) throw std::runtime_error{"a phantom or duplicate record"};
        seen[number] = true;
        auto& previous = latest[{static_cast<const char*>(record.key), record.key_len}];
        if (std::exchange(previous, number) > number && ordered) throw std::runtime_error{"a record out of order"};
        const auto at = rd_kafka_message_timestamp(&record, nullptr);
        first = std::min(first, at);
        last = std::max(last, at);
        ++received;
    };
    const auto complete = [&] {
        for (auto before = received + 1; before != received;) {
            before = received;
            reader.poll(visit);
        }
        return received == count;
    };
    if (!outbox::testing::eventually(complete, 2min)) throw std::runtime_error{"records are missing"};
    return static_cast<double>(count) * 1000 / static_cast<double>(std::max<std::int64_t>(last - first, 1));
}

}  // namespace bench
