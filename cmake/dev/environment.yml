# The toolchain, libraries and servers that ./dev installs. The library itself needs only CMake.
channels:
  - conda-forge
dependencies:
  - gxx=15
  - conda-gcc-specs=15
  - cmake=4
  - ninja=1
  - ccache=4
  - pkg-config
  - clang-tools=22
  - shellcheck=0.11
  - openssl=3
  - libpqxx=8.0
  - libhiredis=1.3
  - librdkafka=2.14
  - spdlog=1.17
  - nlohmann_json=3.12
  - catch2=3
  - cli11=2
  - cpp-httplib
  - prometheus-cpp=1.3
  - libopentelemetry-cpp=1
  - postgresql=18
  - redis-server=8
