#pragma once

#include "support/process.hpp"

#include <outbox/message/message.hpp>
#include <outbox/message/uuid.hpp>
#include <outbox/util/bytes.hpp>

#include <libpq-fe.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

/// libpq as the references use it, with binary results.
class PlainPostgres {
public:
    using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

    [[nodiscard]] PGconn* get() const { return connection_.get(); }

    Result run(const std::string& sql) const { return checked(PQexec(get(), sql.c_str())); }
    void prepare(const char* name, const std::string& sql) const {
        checked(PQprepare(get(), name, sql.c_str(), 0, nullptr));
    }

    Result run_prepared(const char* name, const char* parameter = nullptr) const {
        return checked(PQexecPrepared(get(), name, parameter == nullptr ? 0 : 1, &parameter, nullptr, nullptr, 1));
    }

    /// A binary COPY into the columns id, topic, key and payload.
    void copy(const std::string& table, const std::vector<outbox::Message>& messages) const {
        using outbox::util::put_big_endian;
        std::string data{"PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19};
        const auto field = [&](const auto& bytes) {
            put_big_endian(data, static_cast<std::int32_t>(bytes.size()));
            data.append(bytes.begin(), bytes.end());
        };
        const auto ids = outbox::Uuid::generate(messages.size());
        for (std::size_t i = 0; i < messages.size(); ++i) {
            put_big_endian(data, std::int16_t{4});
            field(ids[i].bytes);
            field(messages[i].topic);
            field(messages[i].key.value());
            field(messages[i].payload.value());
        }
        put_big_endian(data, std::int16_t{-1});
        run("COPY " + table + " (id, topic, key, payload) FROM STDIN (FORMAT binary)");
        PQputCopyData(get(), data.data(), static_cast<int>(data.size()));
        PQputCopyEnd(get(), nullptr);
        while (auto* result = PQgetResult(get())) checked(result);
    }

    static std::string_view field(const Result& result, int row, int column) {
        return {PQgetvalue(result.get(), row, column),
                static_cast<std::size_t>(PQgetlength(result.get(), row, column))};
    }

private:
    Result checked(PGresult* raw) const {
        Result result{raw, PQclear};
        if (PQresultStatus(raw) == PGRES_FATAL_ERROR) throw std::runtime_error{PQerrorMessage(get())};
        return result;
    }

    std::unique_ptr<PGconn, decltype(&PQfinish)> connection_{
        PQconnectdb(support::variable("OUTBOX_POSTGRES_URL").c_str()), PQfinish};
};

}  // namespace bench
