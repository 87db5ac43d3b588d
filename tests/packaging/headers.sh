#!/usr/bin/env bash
# Compiles each public header alone, and checks what a file that only enqueues has to read.
set -euo pipefail
cd "$(dirname "$0")/../../include"

find outbox -name '*.hpp' -print0 | xargs -0 -P "$(nproc)" -I{} \
  "$CXX" -std=c++20 -I. -Wall -Wextra -Wpedantic -Wconversion -Werror -fsyntax-only -include {} -xc++ /dev/null

included=$("$CXX" -std=c++20 -I. -M -include outbox/postgres/writer.hpp -include outbox/redis/writer.hpp -xc++ /dev/null)
if grep -E 'spdlog|nlohmann|libpq-fe|hiredis' <<<"$included"; then exit 1; fi
