# The oldest compiler and client libraries that are supported.
channels:
  - conda-forge
dependencies:
  - gxx=12
  - conda-gcc-specs=12
  - libpqxx=7.9
  - libhiredis=1.0
  - librdkafka=2.6
  - spdlog
  - nlohmann_json=3.11
