#pragma once

#include "url.hpp"

#include <outbox/base/error.hpp>

#include <hiredis/hiredis.h>

#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>

namespace outbox::redis {

/// A view of part of a reply. Accessors throw `StoreError` if it has another shape.
class Value {
public:
    explicit Value(const redisReply* reply) : reply_{reply} {}

    [[nodiscard]] int type() const { return reply_->type; }
    [[nodiscard]] bool is_nil() const { return type() == REDIS_REPLY_NIL; }
    [[nodiscard]] bool is_error() const { return type() == REDIS_REPLY_ERROR; }
    /// The user lacks a right. Within a script, Redis 7.0 and later releases each have their own words for that.
    [[nodiscard]] bool is_forbidden() const {
        return is_error() && (bytes().starts_with("NOPERM") || bytes().starts_with("ERR ACL failure") ||
                              bytes().starts_with("ERR The user executing the script"));
    }

    /// Empty for nil.
    [[nodiscard]] std::string_view bytes() const { return {reply_->str, reply_->len}; }
    [[nodiscard]] std::string text() const { return std::string{bytes()}; }

    /// An integer, or a string of digits.
    [[nodiscard]] std::int64_t number(int base = 10) const {
        if (type() == REDIS_REPLY_INTEGER) return reply_->integer;
        if (const auto parsed = number_in<std::int64_t>(bytes(), base)) return *parsed;
        throw StoreError{"Redis: a reply is not the number expected"};
    }

    [[nodiscard]] std::size_t size() const { return reply_->elements; }

    [[nodiscard]] Value operator[](std::size_t index) const {
        if (index >= size()) throw StoreError{"Redis: a reply is shorter than expected"};
        return Value{reply_->element[index]};
    }

    [[nodiscard]] auto items() const {
        return std::span{reply_->element, size()} |
               std::views::transform([](const redisReply* one) { return Value{one}; });
    }

    /// A field of an `INFO` reply, or empty.
    [[nodiscard]] std::string_view info(const std::string& name) const {
        const auto at = bytes().find('\n' + name + ':');
        if (at == std::string_view::npos) return {};
        const auto rest = bytes().substr(at + name.size() + 2);
        return rest.substr(0, rest.find('\r'));
    }

    /// The value of that name in a list of names and values, or empty.
    [[nodiscard]] std::string_view field(std::string_view name) const {
        for (std::size_t i = 0; i + 1 < size(); i += 2) {
            if ((*this)[i].bytes() == name) return (*this)[i + 1].bytes();
        }
        return {};
    }

private:
    const redisReply* reply_;
};

/// A whole reply. Copies share its memory.
struct Reply : Value {
    explicit Reply(void* raw) : Value{static_cast<redisReply*>(raw)}, memory{raw, freeReplyObject} {}
    Reply(const Value& part, const Reply& whole) : Value{part}, memory{whole.memory} {}

    /// Throws `StoreError` if it is an error. Redis quotes the arguments of an unknown command, so those are cut off.
    const Reply& checked() const {
        if (is_error()) throw StoreError{"Redis: " + util::printable(bytes().substr(0, bytes().find(", with args")))};
        return *this;
    }

    std::shared_ptr<const void> memory;
};

}  // namespace outbox::redis
