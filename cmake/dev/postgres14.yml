# The oldest PostgreSQL that is supported, and Valkey, for ./dev matrix.
channels:
  - conda-forge
dependencies:
  - postgresql=14
  - valkey-server=9
