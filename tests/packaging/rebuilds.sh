#!/usr/bin/env bash
# Installs the build folder $1, and follows a project through a series of edits under the generator $2.
build=$(realpath "$1") generator=$2
source "$(dirname "$0")/common.sh"
needs nvcc
install_and_move "$build"

mkdir -p 'my project/kernels/shared code' && cd 'my project'
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.25)
project(edits C)
add_subdirectory(kernels)
add_executable(app main.c)
target_link_libraries(app PRIVATE kernels)
END
cat >kernels/CMakeLists.txt <<'END'
find_package(tilec 0.1 REQUIRED)
tilec_add_library(kernels SOURCES scale.tile "shared code/fill in.tile" TARGETS sm_80 PREFIX my_
                  DEFINES T=f16 SHAPES "N=1000" "N=64" OPTIONAL_TENSORS bias INCLUDE_DIRECTORIES "shared code" ${MORE})
END
echo 'const FACTOR = 2;' >'kernels/shared code/factor.tile'
echo 'kernel fill() -> (y: i32[4]) { parallel i in 4 { y[i] = 1; } }' >'kernels/shared code/fill in.tile'
cat >kernels/scale.tile <<'END'
import "factor.tile";
kernel scale<T = f32>(x: T[N], bias: T[N]?) -> (y: T[N]) {
  parallel n in N { y[n] = x[n] * FACTOR; }
}
END
cat >main.c <<'END'
#include <string.h>
#include "fill in.h"
#include "scale.h"
int main(void) {
  static short memory[16];
  const tilec_tensor1 x = {memory, {4}, {1}}, shifted = {memory + 1, {4}, {1}}, bias = {memory + 8, {4}, {1}};
  const int is_in_place = !strstr(my_scale_launch(x, bias, x, 0).message, "overlaps");
  const int is_refused = !!strstr(my_scale_launch(x, bias, shifted, 0).message, "'y' is written, but overlaps 'x'");
  return !(is_in_place && is_refused && my_fill_launch((tilec_tensor1){0, {4}, {1}}, 0).code == TILEC_BAD_ARGUMENT);
}
END

# Builds, and compares what was translated or compiled with the arguments.
rebuilds() {
  succeeds cmake --build out
  local done
  done=$(sed -nE 's/.*(Translating|Compiling) (.*)/\2/p; s/.*Building C.*(main\.c).*/\1/p' "$work/log" | sort | paste -sd ' ')
  [[ $done == "$*" ]] || fail "rebuilt '$done', not '$*'"
}

succeeds cmake -B out -G "$generator" -DCMAKE_PREFIX_PATH="$work/tilec"
rebuilds 'fill in.cu' 'fill in.tile' main.c scale.cu scale.tile && never_said warning
succeeds out/app
succeeds cat out/kernels/kernels.tilec/include/scale.h && said 'bias: f16[N]'
rebuilds

echo 'const FACTOR = 3;' >'kernels/shared code/factor.tile'
rebuilds scale.cu scale.tile
echo '// A remark changes no code.' >>'kernels/shared code/factor.tile'
rebuilds scale.tile

echo 'const OTHER = ;' >>'kernels/shared code/factor.tile'
for _ in once again; do
  fails cmake --build out && said "$work/my project/kernels/shared code/factor.tile:3:15: error"
done

# An import goes, and its file with it.
rm 'kernels/shared code/factor.tile'
sed -i 's/import.*/const FACTOR = 3;/' kernels/scale.tile
rebuilds scale.tile
rebuilds

sed -i 's|^kernel|/// Now the header changes.\nkernel|' 'kernels/shared code/fill in.tile'
rebuilds 'fill in.cu' 'fill in.tile' main.c

succeeds cmake -B out -DMORE='DEFINES;TYPO=1;SHAPES;Q=1'
fails cmake --build out && said 'No source of kernels has a kernel, parameter, size or tensor named: Q, TYPO'
fails cmake -B out -DMORE='SOURCES;elsewhere/scale.tile' && said 'would both give scale.h'
