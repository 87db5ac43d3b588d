#!/usr/bin/env bash
# Fails if an include points up a layer, or from one component to another. docs/architecture.md describes the layers.
set -euo pipefail

core=(base util message spi service delivery consume memory admin engine)
vendors=(postgres redis kafka)
status=0

# allow FOLDERS PATH...: the files under PATH may include only headers that are in, or named after, one of FOLDERS.
allow() {
  local includes
  includes=$(grep --recursive --with-filename --line-number '^#include [<"]\(outbox/\|\.\./\)' "${@:2}")
  if grep --invert-match --extended-regexp "<outbox/(${1// /|})(/.*|\.hpp)>" <<<"$includes" >&2; then
    echo "The includes above are not allowed. Files in ${*:2} may include only: $1" >&2
    status=1
  fi
}

below=fwd
for layer in "${core[@]}"; do
  below+=" $layer"
  allow "$below" "include/outbox/$layer"
  if [[ $layer == consume ]]; then for_components=$below; fi
done
for vendor in "${vendors[@]}"; do
  allow "$for_components $vendor" "include/outbox/$vendor" "include/outbox/$vendor.hpp" "src/$vendor"
done
allow "$below outbox" include/outbox/{outbox,cloud_events,json,doctor,tail}.hpp
allow "$below outbox json" include/outbox/deadline_manager.hpp
allow "$below outbox testing" include/outbox/testing{,.hpp}
allow "$below outbox prometheus" include/outbox/prometheus.hpp src/prometheus
allow "$for_components opentelemetry" include/outbox/opentelemetry.hpp src/opentelemetry
allow "$below outbox config" include/outbox/config.hpp src/config

for folder in include/outbox/*/; do
  if [[ " ${core[*]} ${vendors[*]} config testing " != *" $(basename "$folder") "* ]]; then
    echo "$folder is in no layer: add it to $0" >&2
    status=1
  fi
done
exit "$status"
