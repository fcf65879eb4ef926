#!/usr/bin/env bash
# Installs the build folder $1, and builds the manual's examples in C, C++ and CMake against it.
build=$(realpath "$1")
source "$(dirname "$0")/common.sh"
install_and_move "$build"
PATH=$work/tilec/bin:$PATH
cp "$root"/samples/{matmul.tile,attention.tile,emit/main.c} .

# Prints example number $3 of the language $2 on the page $1.
example() { awk -v fence='```'"$2" -v n="$3" '/^```/ { on = $0 == fence && ++seen == n; next } on' "$root/docs/$1"; }

# A new example needs its lines here. The second one in CMake is from-source.sh's.
fences=$(cd "$root" && grep -xE '```(c|cpp|cmake)' README.md docs/*.md | tr -d '`' | LC_ALL=C sort | paste -sd ' ')
succeeds test "$fences" = 'docs/cmake.md:cmake docs/cmake.md:cmake docs/cpp.md:cpp docs/generated-code.md:c docs/generated-code.md:c'

cat >example.cpp <<END
$(example cpp.md cpp 1 | grep '^#')
void example(void* a_data, void* b_data, void* c_data, int64_t m, int64_t n, int64_t k, void* stream) {
$(example cpp.md cpp 1 | grep -v '^#')
}
END
succeeds c++ -std=c++17 -Wall -Wextra -Werror -I tilec/include -c example.cpp

needs nvcc
while read -r command; do
  succeeds bash -c "$command"
done < <(grep -E '^    (tilec|nvcc) ' "$root/docs/generated-code.md")
multiplies_ahead_of_time ./app

cat >example.c <<END
#include <stdio.h>
#include "matmul.h"
$(example generated-code.md c 1)
void example(void* device_a, void* device_b, void* device_c, int M, int N, int K, void* stream) {
$(example generated-code.md c 2)
}
END
succeeds cc -std=c99 -Wall -Wextra -Werror -c example.c

cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.25)
project(example C)
add_executable(app app.c)
$(example cmake.md cmake 1)
END
printf '#include "attention.h"\nint main(void) { return attention_failure().code; }\n' >app.c
succeeds cmake -B out -DCMAKE_PREFIX_PATH="$work/tilec"
succeeds cmake --build out
succeeds out/app
