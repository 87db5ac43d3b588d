// What an operator's questions cost on a large store.

#include "backlog.hpp"
#include "benchmarks.hpp"
#include "support/proxy.hpp"
#include "support/server.hpp"

#include <outbox/outbox.hpp>
#include <outbox/prometheus.hpp>
#include <outbox/testing.hpp>

#include <nlohmann/json.hpp>

#include <atomic>

namespace bench {
namespace {

/// Makes the first `count` messages wait in the held set of a new route, as they do for a parked topic.
void hold_first(outbox::OutboxBackend& store, const std::string& topic, std::size_t count) {
    const std::array route{outbox::NewReader{{.id = 1, .route = "stuck", .kind = "kafka", .patterns = {"*"}}}};
    store.swap_readers(store.read_catalog({}), route, {}, {});
    const auto lease = store.renew_leases({"bench", std::chrono::hours{1}, {1}, {1}}, {}).at(0);
    outbox::Cursor cursor;
    for (std::size_t held = 0; held < count;) {
        const auto page =
            store.read(cursor, {.messages = std::min<std::size_t>(count - held, 10'000), .bodies = false}, {});
        cursor.pass(page.covered());
        outbox::Change change{{cursor, {{topic, "it is forbidden"}}}};
        for (const auto& entry : page.entries) change.hold.push_back({entry.position, outbox::lane_of(entry)});
        store.commit(store.load(lease, {}).value().fence, change, {});
        held += page.entries.size();
    }
}

/// Throws unless the status is within a twentieth of the truth.
void check_status(const std::string& output, std::size_t pending, std::size_t held) {
    const auto route = nlohmann::json::parse(output).at("routes").at(0);
    for (const auto& [name, count] : {std::pair{"pending", pending}, {"waiting", held}}) {
        if (std::abs(route.at(name).get<double>() / static_cast<double>(count) - 1) > 0.05)
            throw std::runtime_error{"the status is wrong: " + output};
    }
}

/// The megabytes that the store sends for one scrape, with 4,000 messages of 50 kB.
double measure_scrape(const std::string& kind, bool delivered) {
    const auto store = support::make_store(kind);
    for (int i = 0; i < 40; ++i) store->commit(std::vector<outbox::Message>(100, {"t", "k", std::string(50'000, 'x')}));
    const auto publisher = std::make_shared<outbox::testing::RecordingPublisher>();
    const auto silent = std::make_shared<spdlog::logger>("silent");
    {
        outbox::Outbox box{store->connect(), {.relay = {.enabled = delivered}, .logger = silent}};
        box.add_route("r", publisher);
        outbox::testing::run_until_idle(box);
    }

    support::Proxy proxy{support::Server::shared(kind).port()};
    std::atomic<std::size_t> bytes = 0;
    proxy.edit_answers([&](const std::string& answer) { bytes += answer.size(); });
    std::shared_ptr<outbox::OutboxBackend> backend;
    if (const auto* redis = dynamic_cast<support::RedisStore*>(store.get())) {
        backend = std::make_shared<outbox::RedisBackend>(
            outbox::RedisOptions{.url = support::redis_url(proxy.port()), .prefix = redis->options.prefix});
    } else {
        auto options = dynamic_cast<support::PostgresStore&>(*store).options;
        options.url = support::postgres_url(proxy.port());
        backend = std::make_shared<outbox::PostgresBackend>(options);
    }
    const auto page = outbox::PrometheusMetrics{}.text(outbox::Outbox{backend});
    if (page.find(outbox::util::cat("outbox_backlog{route=\"r\"} ", delivered ? 0 : 4000, "\n")) == std::string::npos)
        throw std::runtime_error{"the backlog is wrong: " + page};
    proxy.edit_answers({});
    return static_cast<double>(bytes) / 1e6;
}

}  // namespace

void big_status(const Settings& settings) {
    const auto pending = settings.scaled(10'000'000);
    const auto held = settings.scaled(1'000'000);
    Backlog backlog{Workload::realistic(pending + held)};
    hold_first(*backlog.store().connect(), backlog.topic(), held);
    backlog.postgres().sql("VACUUM ANALYZE @.held, @.lanes");
    backlog.postgres().sql("CHECKPOINT");
    const auto last = backlog.store().commit({{"last"}}).at(0);
    for (const auto& words : {std::vector<std::string>{"outboxctl", "status", "--json"},
                              {"outboxctl", "show", last.text()},
                              {"outboxctl", "doctor"}}) {
        const auto measure = [&] {
            const auto start = std::chrono::steady_clock::now();
            support::Process tool{words, support::environment_of(backlog.store())};
            if (const int code = tool.wait(); code != 0 && code != 3) throw std::runtime_error{tool.output()};
            const auto time = seconds_since(start);
            if (words[1] == "status") check_status(tool.output(), pending, held);
            return time;
        };
        report(settings, "big-" + words[1], "s", interleave(settings, {{words[1], measure}}).front(), "limit", 1,
               {1, true});
    }
}

void scrape(const Settings& settings) {
    std::vector<Side> sides;
    for (const std::string kind : {"postgres", "redis"}) {
        for (const bool delivered : {true, false})
            sides.push_back(
                {kind + (delivered ? ", delivered" : ", pending"), [=] { return measure_scrape(kind, delivered); }});
    }
    report(settings, "scrape", "MB", std::ranges::max(interleave(settings, sides)), "limit", 1, {1, true});
}

}  // namespace bench
