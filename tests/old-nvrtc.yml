# An early NVRTC of the major version before, which cannot share a prefix with the other.
channels:
  - conda-forge
dependencies:
  - cuda-nvrtc=12.1
