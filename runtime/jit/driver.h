// The part of the CUDA driver's interface that tilec calls, declared here so that building needs no toolkit. HIP's run
// time has most of it under other names, with the same parameters, constants and structures.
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
  most_shared_bytes = 97,
};

constexpr int max_dynamic_shared_bytes = 8;  // of a function
constexpr int release_threshold = 4;         // of a pool
constexpr int relaxed_capture = 2;
constexpr unsigned portable_and_mapped = 1 | 2;
constexpr int error_log = 5, error_log_bytes = 6;  // options of the PTX compiler
constexpr int invalid_option = 5;                  // a status of NVRTC and of HIPRTC

struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int device = 0;
  uint64_t reserved[9] = {};
};

/// CUlaunchAttribute, set to let a kernel start before the one ahead of it has ended.
struct EarlyStart {
  int id = 6;  // programmatic stream serialisation
  alignas(8) int value[16] = {1};
};

struct LaunchConfig {
  unsigned grid[3], block[3], shared_bytes;
  Handle stream;
  const EarlyStart* attributes;
  unsigned attribute_count;
};

constexpr int infer_direction = 4;  // of HIP's copies

/// `hipDeviceProp_t` of ROCm 6 and 7.
struct alignas(8) HipProperties {
  char before_cores[388];
  int cores;
  char before_architecture[768];
  char architecture[256];  // such as gfx90a:sramecc+:xnack-
  char rest[56];
};
static_assert(offsetof(HipProperties, architecture) == 1160 && sizeof(HipProperties) == 1472);

/// Device pointers are 64-bit integers to the driver, which the ABI passes just as it does these pointers.
struct Driver {
  Library library;
  bool is_hip = false;

  /// Null where the vendor has no such function, or needs none.
  Library::Entry named(const char* cuda, const char* hip = nullptr) const {
    const char* name = is_hip ? hip : cuda;
    return name != nullptr ? library[name] : Library::Entry{nullptr};
  }

  Status (*init)(unsigned flags) = named("cuInit", "hipInit");
  Status (*version)(int*) = named("cuDriverGetVersion", "hipDriverGetVersion");
  Status (*error_name)(Status, const char**) = named("cuGetErrorName", "hipDrvGetErrorName");
  Status (*error_string)(Status, const char**) = named("cuGetErrorString", "hipDrvGetErrorString");

  Status (*device_count)(int*) = named("cuDeviceGetCount", "hipGetDeviceCount");
  Status (*device)(int* device, int number) = named("cuDeviceGet", "hipDeviceGet");
  Status (*attribute)(int* value, int attribute, int device) = named("cuDeviceGetAttribute");

  Status (*retain_primary_context)(Handle*, int device) = named("cuDevicePrimaryCtxRetain");
  Status (*current_context)(Handle*) = named("cuCtxGetCurrent");
  Status (*push_context)(Handle) = named("cuCtxPushCurrent_v2");
  Status (*pop_context)(Handle*) = named("cuCtxPopCurrent_v2");
  Status (*exchange_capture_mode)(int*) = named("cuThreadExchangeStreamCaptureMode",
                                                "hipThreadExchangeStreamCaptureMode");

  Status (*create_pool)(Handle*, const PoolProperties*) = named("cuMemPoolCreate", "hipMemPoolCreate");
  Status (*set_pool_attribute)(Handle pool, int attribute, void* value) = named("cuMemPoolSetAttribute",
                                                                                "hipMemPoolSetAttribute");
  Status (*allocate)(void**, size_t bytes, Handle pool, Handle stream) = named("cuMemAllocFromPoolAsync",
                                                                               "hipMallocFromPoolAsync");
  Status (*free)(void*, Handle stream) = named("cuMemFreeAsync", "hipFreeAsync");
  Status (*pin_host)(void*, size_t bytes, unsigned flags) = named("cuMemHostRegister_v2", "hipHostRegister");
  Status (*map_host)(void** on_device, void* on_host, unsigned flags) = named("cuMemHostGetDevicePointer_v2",
                                                                              "hipHostGetDevicePointer");
  Status (*copy)(void* to, const void* from, size_t bytes, Handle stream) = named("cuMemcpyAsync");
  Status (*synchronize)(Handle stream) = named("cuStreamSynchronize", "hipStreamSynchronize");
  Status (*fill)(void* to, int byte, size_t bytes, Handle stream) = named("cuMemsetD8Async", "hipMemsetAsync");
  Status (*is_capturing)(Handle stream, int* status) = named("cuStreamIsCapturing", "hipStreamIsCapturing");

  Status (*create_event)(Handle*, unsigned flags) = named("cuEventCreate", "hipEventCreateWithFlags");
  Status (*destroy_event)(Handle) = named("cuEventDestroy_v2", "hipEventDestroy");
  Status (*record_event)(Handle, Handle stream) = named("cuEventRecord", "hipEventRecord");
  Status (*milliseconds_between)(float*, Handle start, Handle end) = named("cuEventElapsedTime", "hipEventElapsedTime");

  Status (*load_module)(Handle*, const void* image, unsigned count, int* options,
                        void** values) = named("cuModuleLoadDataEx", "hipModuleLoadDataEx");
  Status (*unload_module)(Handle) = named("cuModuleUnload", "hipModuleUnload");
  Status (*function)(Handle*, Handle module, const char* name) = named("cuModuleGetFunction", "hipModuleGetFunction");
  Status (*set_function_attribute)(Handle function, int attribute, int value) = named("cuFuncSetAttribute");
  Status (*launch)(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, Handle stream, void** parameters,
                   void** extra) = named("cuLaunchKernel", "hipModuleLaunchKernel");
  Status (*launch_with)(const LaunchConfig*, Handle function, void** parameters,
                        void** extra) = named("cuLaunchKernelEx");
  Status (*encode_map)(void* map, int type, uint32_t rank, void* address, const uint64_t* extents,
                       const uint64_t* strides, const uint32_t* box, const uint32_t* steps, int interleave, int swizzle,
                       int promotion, int fill) = named("cuTensorMapEncodeTiled");

  Status (*hip_properties)(HipProperties*, int device) = named(nullptr, "hipGetDevicePropertiesR0600");
  Status (*hip_take_error)() = named(nullptr, "hipGetLastError");
  Status (*hip_current_device)(int*) = named(nullptr, "hipGetDevice");
  Status (*hip_set_device)(int) = named(nullptr, "hipSetDevice");
  Status (*hip_copy)(void* to, const void* from, size_t bytes, int direction, Handle stream) = named(nullptr,
                                                                                                     "hipMemcpyAsync");
};

}  // namespace tilec::jit::cuda
