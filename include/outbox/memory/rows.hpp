#pragma once

#include <outbox/spi/page_budget.hpp>

#include <memory>
#include <string>
#include <vector>

namespace outbox::detail {

/// A stored message. It is shared by the log, the held sets and the pages that view it.
struct MemoryRow {
    Position position = 0;
    Uuid id;
    Timestamp enqueued_at;
    Message message;
    /// In the stored form.
    std::string headers;
};

using SharedRow = std::shared_ptr<const MemoryRow>;

/// Stands for an open transaction.
using MemoryWriter = const void*;

/// Fills a `Page` or a `HeldPage` with rows, up to a budget.
template <class AnyPage>
class PageFiller {
public:
    explicit PageFiller(const Budget& budget) : meter_{budget} { page.memory = rows_; }

    /// False once the page is full.
    bool add(const SharedRow& row) {
        rows_->push_back(row);
        page.entries.push_back({.position = row->position,
                                .id = row->id,
                                .enqueued_at = row->enqueued_at,
                                .topic = row->message.topic,
                                .key = row->message.key,
                                .payload = row->message.payload,
                                .headers = row->headers});
        meter_.count(page.entries.back());
        page.truncated = meter_.spent();
        return !page.truncated;
    }

    AnyPage page;

private:
    spi::BudgetMeter meter_;
    std::shared_ptr<std::vector<SharedRow>> rows_ = std::make_shared<std::vector<SharedRow>>();
};

}  // namespace outbox::detail
