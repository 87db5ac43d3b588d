#!/usr/bin/env bash
# Runs clang-tidy on every C++ file, with the compile commands of the build folder given.
set -euo pipefail

build=$1
# clang cannot read GCC's precompiled header, nor find its standard library unaided.
mkdir -p "$build/tidy"
sed -E 's/ -Winvalid-pch -include [^ ]+//' "$build/compile_commands.json" >"$build/tidy/compile_commands.json"
mapfile -t includes < <("$CXX" -xc++ -fsyntax-only -v /dev/null 2>&1 |
  awk '/^End of search/ { on = 0 } on && !/gcc\/[^\/]+\/[^\/]+\/include(-fixed)?$/ { print "--extra-arg=-isystem" $1 } /^#include </ { on = 1 }')

find src tests examples -name '*.cpp' -print0 |
  xargs -0 -n 1 -P "$(nproc)" clang-tidy -p "$build/tidy" --quiet --extra-arg=-fno-caret-diagnostics "${includes[@]}"
