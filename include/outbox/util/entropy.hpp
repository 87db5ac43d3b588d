#pragma once

#include <outbox/base/error.hpp>

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace outbox::util {

/// From the kernel each time: a generator kept in the process would repeat itself after `fork`.
inline void fill_random(std::span<std::byte> bytes) {
    while (!bytes.empty()) {
        const auto size = std::min<std::size_t>(bytes.size(), 256);
        if (getentropy(bytes.data(), size) != 0) throw Error{"the system gave no random bytes"};
        bytes = bytes.subspan(size);
    }
}

inline std::uint64_t random_number() {
    std::uint64_t number = 0;
    fill_random(std::as_writable_bytes(std::span{&number, 1}));
    return number;
}

}  // namespace outbox::util
