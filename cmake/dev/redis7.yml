# For ./dev matrix, and for writing tests/formats: Valkey cannot read the snapshots of later versions.
channels:
  - conda-forge
dependencies:
  - redis-server=7.2
