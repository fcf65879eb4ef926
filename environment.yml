# What tilec needs to build and run. CMake installs these itself; see cmake/dependencies.cmake.
name: tilec
channels:
  - conda-forge
dependencies:
  - antlr=4.13.1
  - antlr-cpp-runtime=4.13.1
  - cereal=1.3
  - cli11=2
  - cuda-nvrtc=13.0
  - dlpack=1
  - fmt=12
  - libboost-headers=1.91
  - libhiredis=1.3
  - nlohmann_json=3
