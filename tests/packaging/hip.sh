#!/usr/bin/env bash
# Installs the build folder $1, and builds kernels for AMD's cards with hipcc: by hand, and through CMake.
build=$(realpath "$1")
source "$(dirname "$0")/common.sh"
needs hipcc
install_and_move "$build"
targets=(gfx90a gfx942 gfx1100 gfx1201)

# The sample's caller, in HIP's spelling.
sed 's|cuda_runtime_api|hip/hip_runtime_api|; s|cuda|hip|g' "$root/samples/emit/main.c" >main.c
cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.25)
project(amd C)
find_package(tilec REQUIRED)
tilec_add_library(kernels SOURCES "$root/samples/matmul.tile" KERNELS matmul TARGETS ${targets[*]})
add_executable(app main.c)
target_link_libraries(app PRIVATE kernels)
END
succeeds cmake -B out -DCMAKE_PREFIX_PATH="$work/tilec"
succeeds cmake --build out && never_said warning:
for target in "${targets[@]}"; do succeeds grep -q "amdgcn-amd-amdhsa--$target" out/app; done
if [[ -e /dev/kfd ]]; then
  succeeds out/app && said 'GPU: 52800 of 52800'
else
  fails out/app && said 'no device'
fi

# Between them, the samples need every part of the launcher: scratch, failed checks and each kind of argument.
samples=("$root"/samples/{attention_latent,quantized,routing}.tile)
if [[ -n ${TILEC_TEST_EVERYWHERE:-} ]]; then samples=("$root"/samples/*.tile); fi
for sample in "${samples[@]}"; do
  succeeds tilec/bin/tilec emit "$sample" --target gfx942 -o sample.hip --flags sample.flags
  succeeds hipcc -Wall -Wextra @sample.flags -c sample.hip && never_said warning:
done

# Vectors that start anywhere are shifted in registers.
succeeds tilec/bin/tilec emit "$root/samples/routing.tile" -k group_by_expert --target gfx1201 -o sample.hip
succeeds hipcc --offload-arch=gfx1201 -Rpass-analysis=kernel-resource-usage -c sample.hip && said 'bytes/lane]: 0'
! grep -q 'bytes/lane]: [1-9]' "$work/log" || fail "it needs scratch"
