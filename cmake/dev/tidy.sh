#!/usr/bin/env bash
# Runs clang-tidy on every C++ file, with the compile commands of the build folder given.
set -euo pipefail

build=$1
# The packaged clang-tidy has no standard headers of its own, so it gets GCC's.
mapfile -t includes < <("$CXX" -xc++ -fsyntax-only -v /dev/null 2>&1 |
  awk '/^End of search/ { on = 0 } on { print "--extra-arg=-isystem" $1 } /^#include </ { on = 1 }')

# OpenTelemetry includes the intrinsics for one call, and Clang cannot read GCC's.
includes+=(--extra-arg=-D_EMMINTRIN_H_INCLUDED '--extra-arg=-D_mm_pause()=')

# The outside project has no command of its own here, and borrows a neighbour's.
{
  sed -nE 's/^ *"file": "(.*)",?$/\1/p' "$build/compile_commands.json"
  find tests/packaging -name '*.cpp'
} | sort -u | xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy -p "$build" --config-file=.clang-tidy --quiet \
  --extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-unknown-warning-option "${includes[@]}"
