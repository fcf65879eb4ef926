// Calls a launcher with a tensor on another device. The linker's --wrap sends its questions here, so it needs no GPU.
#include <cuda_runtime_api.h>
#include <stdio.h>

#include "lookup.h"

static float memory[8];

cudaError_t __wrap_cudaGetDevice(int* device) { return *device = 0; }

cudaError_t __wrap_cudaDeviceGetAttribute(int* value) {
  *value = 1;
  return cudaSuccess;
}

cudaError_t __wrap_cudaPointerGetAttributes(struct cudaPointerAttributes* attributes, void* pointer) {
  const int is_far = pointer == memory + 2;
  *attributes = (struct cudaPointerAttributes){
      .type = cudaMemoryTypeDevice, .device = 1, .devicePointer = is_far ? NULL : pointer};
  return cudaSuccess;
}

int main(void) {
  const tilec_tensor1 table = {memory, {1}, {1}}, ids = {memory + 2, {1}, {1}}, found = {memory + 4, {1}, {1}};
  puts(lookup_launch(table, ids, 2, found, (tilec_tensor0){memory + 6}, NULL).message);
}
