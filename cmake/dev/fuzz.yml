# libFuzzer comes only with clang.
channels:
  - conda-forge
dependencies:
  - clangxx=23
  - compiler-rt=23
