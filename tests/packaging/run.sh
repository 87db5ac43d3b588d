#!/usr/bin/env bash
# Builds and runs the outside project in a scratch folder.
#   run.sh find_package|add_subdirectory SOURCE_DIR BUILD_DIR
set -euo pipefail

way=$1 source=$2 build=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$source/tests/packaging/service" "$scratch/service"

options=(-G Ninja)
case $way in
  find_package)
    cmake --install "$build" --prefix "$scratch/installed"
    mv "$scratch/installed" "$scratch/moved"
    "$scratch/moved/bin/outboxctl" --version
    options+=("-DCMAKE_PREFIX_PATH=$scratch/moved")
    ;;
  add_subdirectory) options+=("-DOUTBOX_SOURCE=$source") ;;
esac

cmake -S "$scratch/service" -B "$scratch/build" "${options[@]}"
cmake --build "$scratch/build" --parallel 2
"$scratch/build/service" "$OUTBOX_POSTGRES_URL" "$OUTBOX_KAFKA_BROKERS"
