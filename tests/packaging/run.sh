#!/usr/bin/env bash
# Builds and runs the outside project, in a scratch folder, in each way that the library can be used.
#   run.sh SOURCE_DIR BUILD_DIR OLDEST_PREFIX
set -euo pipefail

source=$1 build=$2 oldest=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$source/tests/packaging/service" "$scratch/service"
cd "$scratch"

quietly() { "$@" >log 2>&1 || { cat log && return 1; }; }

# try NAME 'PROGRAM...' [CMAKE_ARGS...]
try() {
  local program
  echo "packaging: $1"
  quietly cmake -S service -B "$1" -G Ninja "-DPROGRAMS=${2// /;}" "${@:3}"
  quietly cmake --build "$1"
  for program in $2; do quietly "$1/$program"; done
}

# Hides those packages, and pkg-config, from CMake.
without() { printf -- '-DCMAKE_DISABLE_FIND_PACKAGE_%s=ON\n' PkgConfig "$@"; }

quietly cmake --install "$build" --prefix installed
mv installed moved
quietly moved/bin/outboxctl --version
try find_package kafka "-DCMAKE_PREFIX_PATH=$scratch/moved"

quietly cpack --config "$build/CPackConfig.cmake" -B archive
tar -xzf archive/outbox-*.tar.gz -C archive --strip-components 1
mapfile -t hidden < <(without hiredis RdKafka)
try postgres_alone postgres "-DCMAKE_PREFIX_PATH=$scratch/archive" "${hidden[@]}"

echo "packaging: a missing dependency"
if cmake -S service -B missing -DPROGRAMS=redis "-DCMAKE_PREFIX_PATH=$scratch/archive" "${hidden[@]}" >log 2>&1; then exit 1; fi
grep -q 'outbox::redis needs hiredis 1.0 or later' log

mkdir repository
cp -r "$source"/{CMakeLists.txt,LICENSE,cmake,include,src} repository
quietly git -C repository init --initial-branch main
git -C repository add .
quietly git -C repository -c user.name=test -c user.email=test@localhost commit --message test
mapfile -t hidden < <(without hiredis RdKafka PostgreSQL libpqxx prometheus-cpp)
try fetch_content core "-DOUTBOX_GIT=file://$scratch/repository" "${hidden[@]}"

echo "packaging: outboxctl with no store, destination or metrics"
# outbox::config is the same in every build, so the one that is already built is linked. That halves the cost.
cat >built_config.cmake <<EOF
add_library(outbox::config STATIC IMPORTED)
set_target_properties(outbox::config PROPERTIES IMPORTED_LOCATION "$build/src/config/liboutbox_config.a"
  INTERFACE_LINK_LIBRARIES outbox::core)
EOF
quietly cmake -S "$source" -B bare -G Ninja "${hidden[@]}" -DOUTBOX_WITH_TOOL=ON -DOUTBOX_WERROR=ON \
  -DOUTBOX_WITH_CONFIG=OFF "-DCMAKE_PROJECT_outbox_INCLUDE=$scratch/built_config.cmake" \
  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-O0 -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
quietly cmake --build bare

# prints STATUS TEXT ARGUMENT...
prints() {
  local status=0
  bare/bin/outboxctl "${@:3}" >log 2>&1 || status=$?
  if [[ $status != "$1" ]] || ! grep -qF "$2" log; then cat log && return 1; fi
}
prints 0 'Built without: postgres, kafka, redis, prometheus' --help
echo '{"postgres": {"schema": "shop"}, "kafka": {"topic_prefix": "shop."}}' >shop.json
prints 2 'this outboxctl was built without postgres' status --config shop.json
prints 2 'this outboxctl was built without postgres' migrate --print
OUTBOX_BACKEND=redis prints 2 'this outboxctl was built without redis' relay
prints 2 'streams cannot be used: this outboxctl was built without redis' retention --stream orders

export CXX=$oldest/bin/g++ CMAKE_PREFIX_PATH=$oldest PKG_CONFIG_PATH=$oldest/lib/pkgconfig
try oldest_shared_subdirectory 'kafka redis' "-DOUTBOX_SOURCE=$source" -DBUILD_SHARED_LIBS=ON -DOUTBOX_WERROR=ON \
  -DOUTBOX_INSTALL=ON -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
quietly cmake --install oldest_shared_subdirectory --prefix shared
rm -r oldest_shared_subdirectory
try oldest_shared_installed postgres "-DCMAKE_PREFIX_PATH=$scratch/shared"
