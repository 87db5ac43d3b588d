// The verdicts of a chaos run are only as good as its checker.

#include "chaos/checker.hpp"

#include <catch2/catch_test_macros.hpp>

#include <sstream>

namespace {

/// Lines 0 to 3 of one account, all acknowledged.
struct CheckedAccount {
    static constexpr chaos::Account ordinary = 0;
    static constexpr chaos::Account compacted = 2;
    using Numbers = std::vector<chaos::LineNumber>;

    explicit CheckedAccount(chaos::Account account, const Numbers& in_books = {0, 1, 2, 3}) {
        for (int i = 0; i < 4; ++i) journal.answer(Numbers{journal.begin(account)}, chaos::Answer::acknowledged);
        journal.found_in_books(in_books);
    }

    /// The kind of each violation, and a word for each line that was forgotten.
    [[nodiscard]] std::string verdict(const Numbers& records, bool exactly_once = false) const {
        std::ostringstream unused;
        chaos::Report report{unused};
        chaos::Checker checker{journal.lines(), exactly_once, report};
        for (const auto number : records) checker.see(number, {});
        checker.conclude();
        std::vector<std::string> words(checker.forgotten, "forgotten");
        std::istringstream violations{report.violations(10)};
        for (std::string line; std::getline(violations, line);) words.push_back(line.substr(0, line.find(':')));
        return outbox::util::join(words, " ");
    }

    chaos::Journal journal;
};

}  // namespace

TEST_CASE("chaos checker: a late record is stale on a fenced destination, and a resend is not") {
    const CheckedAccount fenced{CheckedAccount::compacted};
    CHECK(fenced.verdict({0, 1, 2, 1, 0, 1, 2, 3, 3}).empty());
    CHECK(fenced.verdict({0, 1, 2, 3, 2}) == "stale");
    CHECK(fenced.verdict({0, 1, 2, 0, 1, 3}) == "stale");
    CHECK(CheckedAccount{CheckedAccount::ordinary}.verdict({0, 1, 2, 3, 2}).empty());
}

TEST_CASE("chaos checker: it finds records that are missing, out of order, repeated or never committed") {
    CheckedAccount account{CheckedAccount::ordinary};
    CHECK(account.verdict({0, 1, 3}) == "lost");
    CHECK(account.verdict({0, 2, 1, 3}) == "reordered");
    CHECK(account.verdict({0, 1, 1, 2, 3}, true) == "duplicated");
    const CheckedAccount::Numbers other{account.journal.begin(CheckedAccount::ordinary)};
    CHECK(account.verdict({0, 1, 2, 3, 4}) == "phantom");
    account.journal.answer(other, chaos::Answer::see_books);
    CHECK(account.verdict({0, 1, 2, 3, 4}) == "phantom");
    account.journal.answer(other, chaos::Answer::unknown);
    CHECK(account.verdict({0, 1, 2, 3, 4}).empty());
}

TEST_CASE("chaos checker: Redis may forget only what a crash or a wipe put at risk") {
    CheckedAccount dropped{CheckedAccount::compacted, {0, 1, 2}};
    CHECK(dropped.verdict({0, 1, 2, 3}) == "lost");
    dropped.journal.excuse({});
    dropped.journal.found_in_books(CheckedAccount::Numbers{0, 1, 2});
    CHECK(dropped.verdict({0, 1, 2}) == "forgotten");
    CHECK(dropped.verdict({0, 1}) == "forgotten lost");

    CheckedAccount wiped{CheckedAccount::compacted};
    wiped.journal.excuse(chaos::WallTime::max(), CheckedAccount::Numbers{2, 3});
    CHECK(wiped.verdict({0, 1, 2, 3, 2}).empty());
    CHECK(wiped.verdict({0, 2}) == "forgotten lost");
}
