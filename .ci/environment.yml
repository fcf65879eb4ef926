# The linters.
channels:
  - conda-forge
dependencies:
  - clang-22=22.1  # for its built-in headers
  - clang-tools=22.1
  - mypy=2.3
  - ruff=0.16
