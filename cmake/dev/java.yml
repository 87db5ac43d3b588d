# Installed only where PATH has no Java 17 or no Maven.
channels:
  - conda-forge
dependencies:
  - openjdk>=17
  - maven=3
