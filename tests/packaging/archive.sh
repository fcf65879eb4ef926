#!/usr/bin/env bash
# Packs the build folder $1, unpacks the archive elsewhere, and builds and runs the samples in it. $1 may also be an
# archive, such as one that was carried to a machine with a GPU.
given=$(realpath "$1") cache=$(realpath "$1")/CMakeCache.txt
source "$(dirname "$0")/common.sh"

if [[ -d $given ]]; then
  succeeds cpack --config "$given/CPackConfig.cmake" -B "$work/packed"
  given=$(echo "$work"/packed/tilec-*-linux-*.tar.gz)
fi
mkdir tilec && tar -xzf "$given" -C tilec --strip-components 1
samples=$work/tilec/share/tilec/samples

# It names no folder of this machine, and needs only the system's libraries.
fails grep -rF -e "$root" -e tilec-dependencies tilec/lib*/cmake tilec/include
needed=$(readelf --dynamic tilec/bin/tilec tilec/lib*/libtilec.so | grep -E 'NEEDED|PATH')
fails grep -vE '\[(libc|libm|libdl|libpthread|libstdc\+\+|libgcc_s|ld-linux.*)\.so' <<<"$needed"
exported=$(nm --dynamic --defined-only --demangle tilec/lib*/libtilec.so)
fails grep -vE ' (T|W|V) ([a-z ]+ for )?tilec::' <<<"$exported"
fails grep -E 'tilec::(jit|front)::[a-z_A-Z]+[(:]' <<<"$exported"

if ! grep -qs '^TILEC_INSTALL_DEPENDENCIES:BOOL=OFF' "$cache"; then
  for library in antlr-cpp-runtime cereal cli11 dlpack fmt libboost-headers libhiredis nlohmann_json; do
    succeeds grep -ri copyright "tilec/share/tilec/licences/$library"
  done
fi

succeeds cmake -S "$samples/cpp" -B cpp -DCMAKE_PREFIX_PATH="$work/tilec" -DCMAKE_CXX_FLAGS='-Wall -Wextra -Werror'
succeeds cmake --build cpp
multiplies_at_run_time cpp/run_time
mv "$samples/matmul.tile" matmul.tile
fails cpp/run_time && said 'cannot read'  # an exception crossed from the library into the program
mv matmul.tile "$samples"

needs nvcc
succeeds cmake -S "$samples/cmake" -B step -G Ninja -DCMAKE_PREFIX_PATH="$work/tilec" -DCMAKE_C_FLAGS='-Wall -Wextra'
succeeds cmake --build step && never_said warning
PATH=$work/tilec/bin:$PATH succeeds make -C "$samples/emit" TARGETS=portable && never_said warning
mv "$samples/emit/app" by_hand && rm -r tilec
multiplies_ahead_of_time step/ahead_of_time
multiplies_ahead_of_time ./by_hand
