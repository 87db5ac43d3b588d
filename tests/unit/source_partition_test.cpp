#include "kafka/source_partition.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

TEST_CASE("source: after its brokers have lost records, a partition goes back to where they were cut") {
    using namespace outbox::kafka;
    const PartitionId id{"t", 0};
    // Producers may have filled the log again, past the bookmark.
    const PartitionSurvey survey{.topic_ids = {{"t", "a"}}, .ends = {{id, GENERATE(995, 1200)}}, .starts = {{id, 50}}};
    const auto place_after = [&](std::string_view refusal) {
        SourcePartition partition{.bookmark = "1000 a"};
        partition.note_refusal(refusal);
        CHECK(partition.find_place(id, survey).find("lost records") != std::string::npos);
        return partition.next;
    };
    CHECK(place_after("Partition log truncation detected at offset 1000: broker end offset is 990 (offset") == 990);
    CHECK(place_after("No epoch found less or equal to offset 1000: broker end offset is -1 (offset") == 50);
    CHECK(place_after("fetch failed due to requested offset not available on the broker") == 50);
}
