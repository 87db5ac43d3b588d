# The oldest Redis that is supported, for ./dev matrix.
channels:
  - conda-forge
dependencies:
  - redis-server=7
