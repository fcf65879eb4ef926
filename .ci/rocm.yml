# What .ci/rocm makes a toolkit of.
channels:
  - conda-forge
dependencies:
  - clang-22=22.1
  - clang-tools=22.1  # for its bundler of code objects
  - hip-runtime-amd=6.3.3
  - lld=22.1
  - pip
  - python=3.12
  - rocm-device-libs=6
