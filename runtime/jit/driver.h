// The part of the CUDA driver's interface that tilec calls, declared here so that building needs no toolkit.
#pragma once

#include <cstddef>
#include <cstdint>

#include "jit/system.h"

namespace tilec::jit::cuda {

using Status = int;
using Handle = void*;  // a context, module, function, stream or pool

enum DeviceAttribute : uint8_t {
  clock_khz = 13,
  multiprocessor_count = 16,
  memory_clock_khz = 36,
  memory_bus_bits = 37,
  capability_major = 75,
  capability_minor = 76,
};

constexpr int max_dynamic_shared_bytes = 8;  // of a function
constexpr int release_threshold = 4;         // of a pool
constexpr int relaxed_capture = 2;
constexpr unsigned portable_and_mapped = 1 | 2;
constexpr int error_log = 5, error_log_bytes = 6;  // options of the PTX compiler

struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int device = 0;
  uint64_t reserved[9] = {};
};

/// Device pointers are 64-bit integers to the driver, which the ABI passes just as it does these pointers.
struct Driver {
  Library library;

  Status (*init)(unsigned flags) = library["cuInit"];
  Status (*version)(int*) = library["cuDriverGetVersion"];
  Status (*error_name)(Status, const char**) = library["cuGetErrorName"];
  Status (*error_string)(Status, const char**) = library["cuGetErrorString"];

  Status (*device_count)(int*) = library["cuDeviceGetCount"];
  Status (*device)(int* device, int number) = library["cuDeviceGet"];
  Status (*attribute)(int* value, int attribute, int device) = library["cuDeviceGetAttribute"];

  Status (*retain_primary_context)(Handle*, int device) = library["cuDevicePrimaryCtxRetain"];
  Status (*current_context)(Handle*) = library["cuCtxGetCurrent"];
  Status (*push_context)(Handle) = library["cuCtxPushCurrent_v2"];
  Status (*pop_context)(Handle*) = library["cuCtxPopCurrent_v2"];
  Status (*exchange_capture_mode)(int*) = library["cuThreadExchangeStreamCaptureMode"];

  Status (*create_pool)(Handle*, const PoolProperties*) = library["cuMemPoolCreate"];
  Status (*set_pool_attribute)(Handle pool, int attribute, void* value) = library["cuMemPoolSetAttribute"];
  Status (*allocate)(void**, size_t bytes, Handle pool, Handle stream) = library["cuMemAllocFromPoolAsync"];
  Status (*free)(void*, Handle stream) = library["cuMemFreeAsync"];
  Status (*allocate_host)(void**, size_t bytes, unsigned flags) = library["cuMemHostAlloc"];
  Status (*map_host)(void** on_device, void* on_host, unsigned flags) = library["cuMemHostGetDevicePointer_v2"];
  Status (*copy)(void* to, const void* from, size_t bytes, Handle stream) = library["cuMemcpyAsync"];
  Status (*synchronize)(Handle stream) = library["cuStreamSynchronize"];

  Status (*load_module)(Handle*, const void* image, unsigned count, int* options,
                        void** values) = library["cuModuleLoadDataEx"];
  Status (*function)(Handle*, Handle module, const char* name) = library["cuModuleGetFunction"];
  Status (*set_function_attribute)(Handle function, int attribute, int value) = library["cuFuncSetAttribute"];
  Status (*launch)(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, Handle stream, void** parameters,
                   void** extra) = library["cuLaunchKernel"];
  Status (*encode_map)(void* map, int type, uint32_t rank, void* address, const uint64_t* extents,
                       const uint64_t* strides, const uint32_t* box, const uint32_t* steps, int interleave, int swizzle,
                       int promotion, int fill) = library["cuTensorMapEncodeTiled"];
};

}  // namespace tilec::jit::cuda
