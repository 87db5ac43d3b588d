#pragma once

#include <cstdint>
#include <string_view>

namespace outbox::util {

/// FNV-1a with a final mix. Lanes and partitions are stored by it, so its values must never change.
constexpr std::uint64_t stable_hash(std::string_view bytes, std::uint64_t seed = 0) {
    std::uint64_t hash = 0xcbf29ce484222325U ^ seed;
    for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3U;
    hash = (hash ^ hash >> 32U) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29U;
}

}  // namespace outbox::util
