#pragma once

#include "partition_survey.hpp"

#include <outbox/util/text.hpp>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>

namespace outbox::kafka {

/// How far a source has read one partition. Does no I/O. A bookmark is the next offset, a space, and the topic's id.
struct SourcePartition {
    /// What the store has, or will have if it takes the last fetch. Absent until the store has been asked.
    std::optional<std::string> bookmark{};
    /// The next offset to fetch. Absent until the partition has found its place.
    std::optional<std::int64_t> next{};
    /// The next offset that the store is known to lack.
    std::optional<std::int64_t> copied{};
    std::optional<std::int64_t> end{};
    std::string topic_id{};
    /// Set if the broker has refused the bookmark's offset: up to where its log is known to be what was read.
    std::optional<std::int64_t> intact_until{};

    [[nodiscard]] std::string place() const { return util::cat(next.value(), " ", topic_id); }

    /// Whether the topic of that id has replaced the one that was read.
    [[nodiscard]] bool was_replaced_by(std::string_view id) const {
        return !id.empty() && !topic_id.empty() && id != topic_id;
    }

    /// `error` is librdkafka's text, which alone says where a new leader's log was cut.
    void note_refusal(std::string_view error) {
        constexpr std::string_view lead = "broker end offset is ";
        const auto at = error.find(lead);
        const auto digits = error.substr(at == std::string_view::npos ? error.size() : at + lead.size());
        std::from_chars(digits.data(), digits.data() + digits.size(), intact_until.emplace(0));
    }

    /// Sets `next` from the bookmark, if the survey has what that needs. Returns which records are gone, or empty.
    std::string find_place(const PartitionId& id, const PartitionSurvey& survey) {
        const auto& text = bookmark.value();
        if (!survey.starts.contains(id) || (text.empty() && !survey.first_places.contains(id))) return {};
        const auto start = survey.starts.at(id);
        auto offset = text.empty() ? survey.first_places.at(id) : 0;
        std::from_chars(text.data(), text.data() + text.size(), offset);
        topic_id = text.substr(text.find(' ') + 1);

        std::string gap;
        next = start;
        if (was_replaced_by(survey.topic_ids.at(id.topic))) {
            gap = "its topic was deleted and made again, with whatever was unread";
        } else if (offset < start) {
            gap = util::cat("offsets ", offset, " to ", start - 1, " were deleted before they were read");
        } else if (intact_until) {
            gap = util::cat("it had been read to offset ", offset, ", and its brokers have lost records before that");
            next = std::clamp(*intact_until, start, offset);
        } else {
            next = offset;
        }
        topic_id = survey.topic_ids.at(id.topic);
        intact_until.reset();
        return gap.empty() ? gap : util::cat("partition ", id.name(), ": ", gap, "; reading goes on at offset ", *next);
    }
};

}  // namespace outbox::kafka
