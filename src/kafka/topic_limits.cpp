#include "topic_limits.hpp"

#include <outbox/message/headers.hpp>
#include <outbox/util/text.hpp>

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <bit>

namespace outbox::kafka {
namespace {

constexpr std::size_t batch_header_bytes = 61;
/// An upper bound on what `bytes_in_kafka` adds to an entry's size.
constexpr std::size_t max_framing_bytes = 160;

/// The size of a field together with its length, which is a zigzag varint.
std::size_t with_length(std::size_t size) {
    return size + (static_cast<std::size_t>(std::bit_width((2 * size) | 1U)) + 6) / 7;
}

std::size_t field_bytes(std::optional<std::string_view> value) { return with_length(value.value_or("").size()); }

bool exceeds(const Entry& entry, std::size_t limit) {
    return entry.size() + max_framing_bytes > limit && bytes_in_kafka(entry) > limit;
}

}  // namespace

std::size_t bytes_in_kafka(const Entry& entry) {
    // The attributes, the timestamp and the offset take a byte each.
    std::size_t record = 3 + field_bytes(entry.key) + field_bytes(entry.payload) + field_bytes("id") + with_length(36);
    std::size_t headers = 1;
    for_each_header(entry.headers, [&](std::string_view name, std::optional<std::string_view> value) {
        record += field_bytes(name) + field_bytes(value);
        ++headers;
    });
    return batch_header_bytes + with_length(record + with_length(headers) - headers);
}

bool TopicLimits::is_risky(const Entry& entry) const {
    return (!entry.key && (refused_keyless_ || config_.policy == CleanupPolicy::compacted)) ||
           exceeds(entry, std::min(config_.max_bytes, refused_bytes_ - 1));
}

std::optional<std::string> TopicLimits::config_violation(const Entry& entry) const {
    if (!entry.key && config_.policy == CleanupPolicy::compacted) return "it has no key, and its topic is compacted";
    if (compressed_ || !exceeds(entry, config_.max_bytes)) return std::nullopt;
    return fmt::format("it is too large: {} bytes, and its topic's max.message.bytes is {}", bytes_in_kafka(entry),
                       config_.max_bytes);
}

std::optional<std::string> TopicLimits::rejection(const Entry& entry, Cutoff submitted_at) const {
    if (config_.as_of >= submitted_at) {
        if (auto why = config_violation(entry)) return why;
    }
    if (compressed_ || refused_at_ < submitted_at || !exceeds(entry, recently_refused_bytes_ - 1)) return std::nullopt;
    return explain_too_large(entry, fmt::format("the broker has refused {}", recently_refused_bytes_));
}

std::string TopicLimits::explain_too_large(const Entry& entry, std::string_view refusal) const {
    const auto limit = config_.max_bytes == unlimited ? "cannot be read" : fmt::format("is {}", config_.max_bytes);
    return fmt::format("it is too large: {} bytes, and its topic's max.message.bytes {} ({})", bytes_in_kafka(entry),
                       limit, refusal);
}

void TopicLimits::note_too_large(const Entry& entry, Cutoff submitted_at, Cutoff now) {
    const auto bytes = bytes_in_kafka(entry);
    refused_bytes_ = std::min(refused_bytes_, bytes);
    if (bytes > recently_refused_bytes_ && refused_at_ >= submitted_at) return;
    recently_refused_bytes_ = bytes;
    refused_at_ = now;
}

void TopicLimits::note_accepted(const Entry& entry) {
    if (!entry.key) refused_keyless_ = false;
    if (!compressed_ && exceeds(entry, refused_bytes_ - 1)) refused_bytes_ = recently_refused_bytes_ = unlimited;
}

}  // namespace outbox::kafka
