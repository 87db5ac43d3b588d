#pragma once

#include "dice.hpp"

#include <outbox/spi/source.hpp>

#include <algorithm>
#include <array>
#include <deque>
#include <map>

namespace simulation {

/// A source with partitions and a group, whose members may go on reading partitions that they have lost.
class Broker final : public outbox::Source {
public:
    struct Record {
        std::string key;
        std::string payload;
        /// Absent if its producer gave it none.
        std::optional<outbox::Uuid> id;
    };

    explicit Broker(Dice& dice) : dice_{dice} {}

    void append(const Record& record) {
        partitions_.at(outbox::util::stable_hash(record.key) % partitions_.size()).push_back(record);
        for (const auto* member : members_) member->context.wake();
    }

    /// With `stale_too`, some members keep what they had.
    void rebalance(bool stale_too) {
        for (std::size_t partition = 0; partition < partitions_.size() && !members_.empty(); ++partition) {
            const auto* owner = dice_.pick(members_);
            for (auto* member : members_) {
                if (member == owner) member->places.try_emplace(partition);
                if (member != owner && !(stale_too && dice_.one_in(2))) member->places.erase(partition);
                member->context.wake();
            }
        }
    }

    std::unique_ptr<outbox::SourceSession> open(const outbox::SourceContext& context) override {
        return std::make_unique<Member>(*this, context);
    }

private:
    class Member final : public outbox::SourceSession {
    public:
        Member(Broker& broker, outbox::SourceContext given) : context{std::move(given)}, broker_{broker} {
            broker_.members_.push_back(this);
            broker_.rebalance(false);
        }

        Member(const Member&) = delete;
        Member& operator=(const Member&) = delete;

        ~Member() override {
            std::erase(broker_.members_, this);
            broker_.rebalance(false);
        }

        bool poll() override {
            return std::ranges::any_of(places, [](const auto& one) { return !one.second; });
        }

        void resume(const outbox::Bookmarks& stored) override {
            for (auto& [partition, next] : places) {
                const auto found = stored.find(std::to_string(partition));
                next = found == stored.end() ? 0 : std::stoul(found->second);
            }
        }

        outbox::Fetched fetch(const outbox::Budget& budget) override {
            outbox::Fetched fetched;
            for (auto& [partition, next] : places) {
                if (!next) continue;
                const auto& all = broker_.partitions_.at(partition);
                const auto from = *next;
                for (; *next < all.size() && fetched.records.size() < budget.messages; ++*next) {
                    const auto& [key, payload, id] = all[*next];
                    fetched.records.push_back({outbox::Uuid::derive(0, partition, *next), "t", key, payload});
                    if (id) outbox::append_header(fetched.records.back().headers, "id", id->text());
                }
                if (*next > from)
                    fetched.moves.push_back(
                        {std::to_string(partition), from > 0 ? std::to_string(from) : "", std::to_string(*next)});
            }
            return fetched;
        }

        void confirm() override {}
        [[nodiscard]] State state() const override { return {.partitions = places.size()}; }

        outbox::SourceContext context;
        /// The next record of each of its partitions, once the store has said.
        std::map<std::size_t, std::optional<std::size_t>> places;

    private:
        Broker& broker_;
    };

    Dice& dice_;
    std::array<std::deque<Record>, 3> partitions_;
    std::vector<Member*> members_;
};

}  // namespace simulation
