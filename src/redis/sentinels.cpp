#include "sentinels.hpp"

#include <outbox/service/backoff.hpp>

#include <spdlog/fmt/fmt.h>

#include <array>
#include <condition_variable>
#include <list>
#include <thread>

namespace outbox::redis {
namespace {

SentinelView newest_of(const std::vector<SentinelView>& views) {
    auto newest = std::ranges::max(views, {}, [](const auto& view) { return std::pair{view.epoch, view.promoting}; });
    // With no epoch to say which of two addresses is newer, neither can be trusted.
    for (const auto& view : views)
        newest.promoting = newest.promoting || (!view.epoch && view.primary != newest.primary);
    return newest;
}

std::vector<Finding> blind_spots(const std::vector<SentinelView>& views) {
    std::size_t known = 0;
    for (const auto& view : views) {
        if (!view.epoch || !view.peers) {
            return {{"sentinel",
                     "the Sentinels' user may not watch a failover, so one could lose acknowledged writes: grant it "
                     "+sentinel|master +sentinel|sentinels",
                     false}};
        }
        known = std::max(known, view.peers->size() + 1);
    }
    if (views.size() >= known) return {};
    return {{"sentinel",
             fmt::format("only {} of {} Sentinels answer, so a failover that another leads could lose acknowledged "
                         "writes: name each in url, at an address that this service can reach",
                         views.size(), known),
             false}};
}

}  // namespace

SentinelView ask_sentinel(Connection& sentinel, const std::string& name, const std::stop_token& stop) {
    // In this order, so that a new epoch never comes with an old address.
    const std::array<RedisWords, 3> commands{
        {{"SENTINEL", "MASTER", name}, {"SENTINEL", "GET-MASTER-ADDR-BY-NAME", name}, {"SENTINEL", "SENTINELS", name}}};
    const auto replies = sentinel.run(commands, stop);
    const auto& address = replies[1].checked();
    if (address.is_nil()) throw StoreError{"Redis: the Sentinel knows no primary " + util::quote(name)};
    SentinelView view;
    view.primary = {address[0].text(), static_cast<int>(address[1].number())};
    if (!replies[0].is_forbidden()) {
        const auto& about = replies[0].checked();
        const auto state = about.field("failover-state");
        view.epoch = number_in<std::int64_t>(about.field("config-epoch")).value_or(0);
        view.promoting = state == "select_slave" || state == "send_slaveof_noone" || state == "wait_promotion";
        view.replicas = number_in<std::size_t>(about.field("num-slaves")).value_or(0);
    }
    if (replies[2].is_forbidden()) return view;
    auto& peers = view.peers.emplace();
    for (const auto peer : replies[2].checked().items()) {
        if (peer.field("flags").find("s_down") == std::string_view::npos)
            peers.push_back({std::string{peer.field("ip")}, number_in<int>(peer.field("port")).value_or(0)});
    }
    return view;
}

/// Questions to several Sentinels, each on a thread of its own. Destruction interrupts those that are still open.
class Sentinels::Round {
public:
    struct Answer {
        Endpoint from;
        std::optional<SentinelView> view;
        std::exception_ptr error;
        bool refused = false;
    };

    explicit Round(const AskOne& ask_one) : ask_one_{ask_one} {}

    /// Skips those that have been asked.
    void ask(const std::vector<Endpoint>& sentinels) {
        for (const auto& sentinel : sentinels) {
            const auto [at, added] = threads_.try_emplace(sentinel.text());
            if (!added) continue;
            open_.push_back(sentinel);
            at->second = std::jthread{[this, sentinel](const std::stop_token& stop) { inquire(sentinel, stop); }};
        }
    }

    /// Absent at the deadline. Throws `StoreError` on a stop request.
    std::optional<Answer> next(std::optional<Cutoff> deadline, const std::stop_token& stop) {
        std::unique_lock lock{mutex_};
        const auto answered = [this] { return !answers_.empty(); };
        if (deadline) {
            arrived_.wait_until(lock, stop, *deadline, answered);
        } else {
            arrived_.wait(lock, stop, answered);
        }
        if (stop.stop_requested()) throw StoreError{"interrupted by a stop"};
        if (answers_.empty()) return std::nullopt;
        auto answer = std::move(answers_.front());
        answers_.pop_front();
        std::erase(open_, answer.from);
        return answer;
    }

    /// Those whose answer `next` has not returned.
    [[nodiscard]] const std::vector<Endpoint>& open() const { return open_; }

private:
    void inquire(const Endpoint& sentinel, const std::stop_token& stop) {
        Answer answer;
        answer.from = sentinel;
        try {
            answer.view = ask_one_(sentinel, stop);
        } catch (const Refused&) {
            answer.error = std::current_exception();
            answer.refused = true;
        } catch (...) {
            answer.error = std::current_exception();
        }
        const std::scoped_lock lock{mutex_};
        answers_.push_back(std::move(answer));
        arrived_.notify_one();
    }

    const AskOne& ask_one_;
    std::vector<Endpoint> open_;
    std::mutex mutex_;
    std::condition_variable_any arrived_;
    std::list<Answer> answers_;
    std::map<std::string, std::jthread> threads_;
};

SentinelView Sentinels::ask(const AskOne& ask_one, const std::stop_token& stop) {
    const auto started = std::chrono::steady_clock::now();
    auto silences = silences_->get();
    const auto awaited = [&](const Endpoint& sentinel) { return started >= silences[sentinel.text()].awaited_from; };
    std::vector<SentinelView> views;
    std::exception_ptr error;
    Cutoff deadline;
    Round round{ask_one};
    round.ask(seeds_);
    while (views.empty() ? !round.open().empty() : std::ranges::any_of(round.open(), awaited)) {
        const auto answer = round.next(views.empty() ? std::nullopt : std::optional{deadline}, stop);
        if (!answer) break;
        if (!answer->view) {
            if (!error || answer->refused) error = answer->error;
            continue;
        }
        const auto now = std::chrono::steady_clock::now();
        if (views.empty()) deadline = now + grace_ + (now - started);
        silences.erase(answer->from.text());
        round.ask(views.emplace_back(*answer->view).peers.value_or(std::vector<Endpoint>{}));
    }
    if (views.empty()) std::rethrow_exception(error);

    constexpr Backoff pace{.first = std::chrono::seconds{5}, .cap = std::chrono::seconds{30}, .jitter = 0};
    Silences still_silent;
    for (const auto& sentinel : round.open()) {
        auto& silence = still_silent[sentinel.text()] = silences[sentinel.text()];
        if (awaited(sentinel)) silence.awaited_from = deadline + pace.delay(++silence.times, 0);
    }
    silences_->set(std::move(still_silent));
    findings_->set(blind_spots(views));
    return newest_of(views);
}

}  // namespace outbox::redis
