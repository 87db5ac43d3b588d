#pragma once

#include <array>
#include <string_view>

namespace outbox {

/// Major, minor, patch. The build reads its version from the text below.
inline constexpr std::array<int, 3> version_numbers{0, 2, 0};
inline constexpr std::string_view version = "0.2.0";

}  // namespace outbox
