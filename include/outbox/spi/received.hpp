#pragma once

// Records from a source, as the log keeps them. docs/formats.md has the form.

#include <outbox/spi/entry.hpp>
#include <outbox/spi/expiry.hpp>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace outbox {

/// How far each partition of a source has been copied, by the partition's name. Only the source can read a place.
using Bookmarks = std::map<std::string, std::string>;

struct BookmarkMove {
    std::string partition{};
    /// Empty if the partition has no bookmark yet.
    std::string from{};
    std::string to{};
};

/// Records for the log, with the bookmarks that they take the source to.
struct ReceivedBatch {
    struct Item {
        /// Its id, topic, key, payload and headers.
        Entry entry{};
        /// If the store has this already, the entry is a repeat. No two in a batch are the same.
        std::optional<Uuid> fingerprint{};
    };

    /// The name of the source's route.
    std::string source{};
    /// In the order of their partitions' names.
    std::vector<BookmarkMove> moves{};
    std::vector<Item> items{};
    /// How long the store keeps the fingerprints, at least.
    Duration window{};
};

namespace spi {

/// A received record's topic in the log is this, its route's name, a dot, and its own topic.
inline constexpr std::string_view received_prefix = "outbox.in.";
/// A received record's first header in the log. Its own headers follow.
inline constexpr std::string_view origin_header = "outbox.origin";

inline std::string received_topics_of(std::string_view route) { return util::cat(received_prefix, route, "."); }

/// The value of `origin_header`, which has these on a line each.
struct Origin {
    /// Where the record is in its topic, for people.
    std::string_view place{};
    /// Its own topic, if that did not fit in the log's.
    std::string_view long_topic{};
    /// Why the record cannot be handled, or empty.
    std::string_view fault{};

    [[nodiscard]] std::string text() const { return util::cat(place, "\n", long_topic, "\n", fault); }
};

/// Absent unless the entry is a received record.
inline std::optional<Origin> origin_of(const Entry& entry) {
    constexpr auto before_size = 4 + origin_header.size();
    if (!entry.topic.starts_with(received_prefix) || entry.headers.size() < before_size + 4 ||
        entry.headers.substr(4, origin_header.size()) != origin_header)
        return std::nullopt;
    const auto size = util::ByteReader{entry.headers.substr(before_size)}.big_endian<std::uint32_t>();
    const auto text = entry.headers.substr(before_size + 4, size);
    const auto first = text.find('\n');
    const auto second = text.find('\n', first + 1);
    if (second == std::string_view::npos) return std::nullopt;
    return Origin{.place = text.substr(0, first),
                  .long_topic = text.substr(first + 1, second - first - 1),
                  .fault = text.substr(second + 1)};
}

/// The topic that handlers and operators know a message by. One that was too long for the log stays cut short.
inline std::string_view own_topic(std::string_view topic) {
    if (!topic.starts_with(received_prefix)) return topic;
    return topic.substr(topic.find('.', received_prefix.size()) + 1);
}

/// The entry with the topic and headers that its writer or producer gave it.
inline Entry as_produced(Entry entry) {
    take_expiry(entry);
    const auto origin = origin_of(entry);
    entry.topic = own_topic(entry.topic);
    if (!origin) return entry;
    if (!origin->long_topic.empty()) entry.topic = origin->long_topic;
    entry.headers.remove_prefix(static_cast<std::size_t>(origin->fault.data() - entry.headers.data()) +
                                origin->fault.size());
    return entry;
}

}  // namespace spi
}  // namespace outbox
