# For libFuzzer, and as a second compiler.
channels:
  - conda-forge
dependencies:
  - clangxx=23
  - compiler-rt=23
