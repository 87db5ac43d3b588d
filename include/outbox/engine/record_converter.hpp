#pragma once

#include <outbox/service/source_options.hpp>
#include <outbox/spi/source.hpp>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace outbox::detail {

/// Turns a source's records into entries for the log. Does no I/O.
class RecordConverter {
public:
    /// `options` outlives the converter.
    RecordConverter(std::string route, const SourceOptions& options) : route_{std::move(route)}, options_{options} {}

    /// The batch views `fetched`, whose headers this rewrites. It lacks the records that repeat an earlier one of it.
    ReceivedBatch convert(Fetched& fetched) {
        ReceivedBatch batch{.source = route_, .moves = fetched.moves, .window = options_.repeat_window};
        batch.items.reserve(fetched.records.size());
        for (auto& record : fetched.records) batch.items.push_back(item_of(record));
        drop_repeats(batch.items);
        return batch;
    }

private:
    ReceivedBatch::Item item_of(SourceRecord& record) {
        const auto& topic = topic_in_log(record.topic);
        ReceivedBatch::Item item{
            .entry = {.id = record.fallback_id, .topic = topic, .key = record.key, .payload = record.payload}};
        Entry& entry = item.entry;
        if (const auto id = options_.use_id_header ? take_id(record.headers) : std::nullopt) {
            entry.id = *id;
            item.fingerprint = fingerprint_of(*id, topic);
        }
        std::string fault{record.fault};
        if (const auto size = entry.size() + record.headers.size(); size > options_.max_record_bytes) {
            fault = util::cat("its ", size, " bytes are over max_record_bytes (", options_.max_record_bytes, ")");
            if (entry.key) entry.key = entry.key->substr(0, std::max(options_.max_record_bytes, least_key_kept));
            entry.payload.reset();
            record.headers.clear();
        }
        // The store will not have it whole, so it may be sent again.
        if (!fault.empty()) item.fingerprint.reset();
        const spi::Origin origin{.place = record.place,
                                 .long_topic = spi::own_topic(topic) == record.topic ? "" : record.topic,
                                 .fault = fault};
        first_header_.clear();
        append_header(first_header_, spi::origin_header, origin.text());
        entry.headers = record.headers.insert(0, first_header_);
        return item;
    }

    /// Removes the `id` headers, if they all hold one UUID. The nil UUID is a producer's way to give none.
    std::optional<Uuid> take_id(std::string& headers) {
        std::optional<Uuid> id;
        bool agree = true;
        other_headers_.clear();
        for_each_header(headers, [&](std::string_view name, std::optional<std::string_view> value) {
            if (name != "id") return append_header(other_headers_, name, value);
            const auto given = Uuid::try_parse(value.value_or(""));
            agree = agree && given && given != Uuid{} && given == id.value_or(*given);
            id = given;
        });
        if (!id || !agree) return std::nullopt;
        headers = other_headers_;
        return id;
    }

    /// The id's first half stays, so that ids which start with a time are neighbours in a store's index.
    static Uuid fingerprint_of(Uuid id, std::string_view topic) {
        const auto hash = util::stable_hash(topic);
        for (std::size_t i = 0; i < 8; ++i) id.bytes[8 + i] ^= static_cast<std::uint8_t>(hash >> (8 * i));
        return id;
    }

    static void drop_repeats(std::vector<ReceivedBatch::Item>& items) {
        std::vector<std::pair<Uuid, std::size_t>> sorted;
        for (std::size_t i = 0; i < items.size(); ++i) {
            if (items[i].fingerprint) sorted.emplace_back(*items[i].fingerprint, i);
        }
        std::ranges::sort(sorted);
        for (std::size_t i = 1; i < sorted.size(); ++i) {
            if (sorted[i].first == sorted[i - 1].first) items[sorted[i].second].entry.topic = {};
        }
        std::erase_if(items, [](const auto& item) { return item.entry.topic.empty(); });
    }

    /// A name that would be too long or not legal ends in a hash instead.
    const std::string& topic_in_log(std::string_view own) {
        if (const auto found = topics_.find(own); found != topics_.end()) return found->second;
        auto topic = util::cat(spi::received_topics_of(route_), own);
        if (!spi::is_legal_name(topic)) {
            std::ranges::replace_if(topic, [](char c) { return !spi::is_name_character(c); }, '_');
            topic = util::cat(topic.substr(0, 220), "-", util::stable_hash(own));
        }
        return topics_.emplace(own, std::move(topic)).first->second;
    }

    /// A dead record keeps its key, so that the records behind it wait.
    static constexpr std::size_t least_key_kept = 65'536;

    std::string route_;
    const SourceOptions& options_;
    std::map<std::string, std::string, std::less<>> topics_;
    /// These two only save allocations.
    std::string first_header_;
    std::string other_headers_;
};

}  // namespace outbox::detail
