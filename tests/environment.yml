# What the tests need as well.
channels:
  - conda-forge
dependencies:
  - doctest=2.5
  - hip-runtime-amd=6.3.3
