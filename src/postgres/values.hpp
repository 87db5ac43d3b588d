#pragma once

// Parameters and results in PostgreSQL's binary format.

#include <outbox/base/time.hpp>
#include <outbox/util/bytes.hpp>

#include <libpq-fe.h>

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

namespace outbox::postgres {

/// Marks a string as `bytea` rather than `text`.
struct Bytes {
    std::string value;
};

/// The ids that PostgreSQL gives its built-in types.
namespace type_id {
inline constexpr Oid boolean = 16;
inline constexpr Oid bytea = 17;
inline constexpr Oid bigint = 20;
inline constexpr Oid text = 25;
inline constexpr Oid bytea_array = 1001;
inline constexpr Oid text_array = 1009;
inline constexpr Oid bigint_array = 1016;
inline constexpr Oid uuid = 2950;
inline constexpr Oid uuid_array = 2951;
}  // namespace type_id

/// One parameter. Every integer travels as `bigint`.
struct Value {
    Oid type;
    std::string bytes;

    Value(bool flag) : type{type_id::boolean}, bytes(1, flag ? '\1' : '\0') {}
    Value(Bytes value) : type{type_id::bytea}, bytes{std::move(value.value)} {}
    Value(std::string text) : type{type_id::text}, bytes{std::move(text)} {}
    Value(const char* text) : Value{std::string{text}} {}

    template <std::integral Number>
    Value(Number number) : type{type_id::bigint} {
        util::put_big_endian(bytes, static_cast<std::int64_t>(number));
    }

    /// An array of `project(item)` for each item.
    template <class Items, class Project = std::identity>
    static Value array(const Items& items, Project project = {}) {
        using Element = std::remove_cvref_t<std::invoke_result_t<Project, std::ranges::range_reference_t<const Items>>>;
        const Oid element = Value{Element{}}.type;
        std::string bytes;
        return array_of(element, items, [&](const auto& item) {
            return std::optional<std::string_view>{bytes = Value{std::invoke(project, item)}.bytes};
        });
    }

    /// An array of that type. `bytes_of(item)` gives each element in binary form, or nothing for NULL.
    template <class Items, class BytesOf>
    static Value array_of(Oid element, const Items& items, const BytesOf& bytes_of) {
        Value all{""};
        all.type = element == type_id::bigint ? type_id::bigint_array
                   : element == type_id::text ? type_id::text_array
                   : element == type_id::uuid ? type_id::uuid_array
                                              : type_id::bytea_array;
        // Dimensions, whether there may be NULLs, the element type, the length and the first index.
        for (const auto word : {1U, 1U, element, static_cast<unsigned>(std::ranges::size(items)), 1U}) {
            util::put_big_endian(all.bytes, word);
        }
        for (const auto& item : items) {
            const std::optional<std::string_view> one = bytes_of(item);
            util::put_big_endian(all.bytes, one ? static_cast<std::int32_t>(one->size()) : -1);
            if (one) all.bytes += *one;
        }
        return all;
    }
};

inline Timestamp time_of(std::int64_t microseconds) {
    constexpr std::chrono::sys_days epoch{std::chrono::year{2000} / 1 / 1};
    // Keeps 'infinity' from overflowing.
    return epoch + Duration{std::clamp<std::int64_t>(microseconds, INT64_MIN / 2, INT64_MAX / 2)};
}

/// Reads a row's columns from left to right. NULL reads as zero or empty, except through the `maybe_` calls.
class Row {
public:
    Row(const PGresult* result, int index) : result_{result}, index_{index} {}

    [[nodiscard]] bool next_is_null() const { return PQgetisnull(result_, index_, column_) != 0; }

    std::string_view bytes() {
        const int column = column_++;
        return {PQgetvalue(result_, index_, column), static_cast<std::size_t>(PQgetlength(result_, index_, column))};
    }

    std::string text() { return std::string{bytes()}; }
    bool flag() { return bytes() == "\1"; }

    /// The column must be a `bigint`.
    template <std::integral Number = std::int64_t>
    Number number() {
        const auto value = bytes();
        return value.empty() ? Number{} : static_cast<Number>(util::ByteReader{value}.big_endian<std::int64_t>());
    }

    Timestamp time() {
        const bool null = next_is_null();
        const auto at = time_of(number());
        return null ? Timestamp{} : at;
    }

    std::optional<std::int64_t> maybe_number() { return unless_null(&Row::number<>); }
    std::optional<Timestamp> maybe_time() { return unless_null(&Row::time); }
    std::optional<std::string_view> maybe_bytes() { return unless_null(&Row::bytes); }

private:
    template <class Column>
    std::optional<Column> unless_null(Column (Row::*read)()) {
        const bool null = next_is_null();
        const Column value = (this->*read)();
        return null ? std::nullopt : std::optional{value};
    }

    const PGresult* result_;
    int index_;
    int column_ = 0;
};

/// A statement's result. Copies share the memory that a `Row`'s views point into.
struct Rows {
    std::shared_ptr<PGresult> result;

    [[nodiscard]] int size() const { return PQntuples(result.get()); }
    [[nodiscard]] Row operator[](int index) const { return {result.get(), index}; }
    [[nodiscard]] std::size_t affected() const { return std::stoull(PQcmdTuples(result.get())); }

    [[nodiscard]] Row only() const {
        if (size() != 1)
            throw StoreError{"PostgreSQL: the outbox's `state` table or a result of its functions is damaged"};
        return (*this)[0];
    }

    /// Returns the result of `convert(Row&)` for each row.
    template <class Convert>
    auto map(const Convert& convert) const {
        std::vector<std::invoke_result_t<Convert, Row&>> all;
        all.reserve(static_cast<std::size_t>(size()));
        for (int i = 0, count = size(); i < count; ++i) {
            auto row = (*this)[i];
            all.push_back(convert(row));
        }
        return all;
    }
};

}  // namespace outbox::postgres
