# shellcheck shell=bash
# Installs what ./dev needs into a cache outside the checkout, and puts it on PATH.

helpers=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

say() { printf '%s\n' "$*" >&2; }
die() {
  say "dev: $*"
  exit 1
}

# PostgreSQL will not run as root, so root's cache must be where another user can read it.
if ((EUID == 0)); then
  cache=${OUTBOX_DEV_CACHE:-/var/cache/outbox-dev}
else
  cache=${OUTBOX_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/outbox-dev}
fi

# cached FILE INSTALLER: prints the folder for this version of FILE, filled once by
# `INSTALLER FILE FOLDER`.
cached() {
  local file=$1 installer=$2 folder
  folder=$cache/$(basename "${file%%.[a-z]ml}")-$(cksum <"$file" | cut -d' ' -f1)
  if [[ ! -e $folder/.complete ]]; then
    (
      umask 022
      mkdir -p "$cache"
      exec 9>"$cache/.lock"
      flock 9
      [[ ! -e $folder/.complete ]] || exit 0
      say "Installing $(basename "$file") into $folder"
      rm -rf "$folder"
      "$installer" "$file" "$folder" >&2 || die "could not install $(basename "$file")"
      touch "$folder/.complete"
    ) || exit 1
  fi
  printf '%s\n' "$folder"
}

install_conda() {
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$2" --file "$1"
  elif command -v mamba >/dev/null; then
    mamba env create --yes --quiet --prefix "$2" --file "$1"
  elif command -v conda >/dev/null; then
    conda env create --quiet --prefix "$2" --file "$1"
  else
    die "needs micromamba, mamba or conda on PATH. micromamba is one file and needs no root:" \
      "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  fi
}

install_jars() {
  mvn --quiet --batch-mode --file "$1" org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$2"
}

# conda-forge has no PgBouncer or promtool. This unpacks the system's packages without installing them, so it
# needs no root and starts no service.
install_debs() {
  command -v apt-get >/dev/null || die "the tests need pgbouncer, prometheus and promtool on PATH: install your system's packages"
  mkdir -p "$2/lists/partial" "$2/debs"
  local apt=(apt-get -qq -o "Dir::State::Lists=$2/lists" -o "Dir::Cache=$2/debs" -o "APT::Sandbox::User=$(id -un)")
  local packages package
  "${apt[@]}" update || return
  mapfile -t packages < <(
    grep -v '^#' "$1" | while read -r package; do
      echo "$package"
      apt-cache -o "Dir::State::Lists=$2/lists" -o "Dir::Cache=$2/debs" depends "$package" |
        awk '/Depends: (libevent|libc-?ares|promtool)/ { print $2 }'
    done
  )
  (cd "$2/debs" && "${apt[@]}" download "${packages[@]}") || return
  for package in "$2"/debs/*.deb; do dpkg-deb --extract "$package" "$2" || return; done
  rm -rf "$2/lists" "$2/debs"
  mkdir -p "$2/bin"
  printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' \
    "$(echo "$2"/usr/lib/*-linux-*)" "$2/usr/sbin/pgbouncer" >"$2/bin/pgbouncer"
  chmod +x "$2/bin/pgbouncer"
  ln -s "$2"/usr/bin/{prometheus,promtool} "$2/bin"
}

use_toolchain() {
  local prefix
  prefix=$(cached "$helpers/environment.yml" install_conda) || exit 1
  export PATH=$prefix/bin:$PATH
  export CMAKE_PREFIX_PATH=$prefix PKG_CONFIG_PATH=$prefix/lib/pkgconfig CXX=$prefix/bin/g++ CC=$prefix/bin/gcc
  export CCACHE_DIR=$cache/ccache
}

use_kafka() {
  local version prefix
  version=$(java -XshowSettings:properties -version 2>&1 | awk '/java.specification.version/ { print int($3) }') || true
  if ((${version:-0} < 17)) || ! command -v mvn >/dev/null; then
    prefix=$(cached "$helpers/java.yml" install_conda) || exit 1
    export JAVA_HOME=$prefix/lib/jvm PATH=$PATH:$prefix/bin
    export PATH=$JAVA_HOME/bin:$PATH
  fi
  OUTBOX_KAFKA_JARS=$(cached "$helpers/kafka.pom.xml" install_jars) || exit 1
  export OUTBOX_KAFKA_JARS
}

use_system_packages() {
  local prefix
  hash pgbouncer prometheus promtool 2>/dev/null && return
  prefix=$(cached "$helpers/system.txt" install_debs) || exit 1
  export PATH=$PATH:$prefix/bin
}
