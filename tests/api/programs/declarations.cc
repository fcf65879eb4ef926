// Compiles only if jit/driver.h agrees with the vendor's own headers. ../declarations.sh lists the functions.
#include <algorithm>
#include <string_view>
#include <type_traits>

#include "jit/driver.h"

#ifdef __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#else
#include <cuda.h>
#include <nvrtc.h>
#endif

namespace tilec::jit::cuda {
namespace {

/// Both go in the same integer register, and what we read or write through a pointer is as large as the vendor's.
template <class Ours, class Theirs>
constexpr bool is_passed_alike() {
  if constexpr (std::is_pointer_v<Ours> && !std::is_void_v<std::remove_pointer_t<Ours>>) {
    return std::is_pointer_v<Theirs> && sizeof(std::remove_pointer_t<Ours>) == sizeof(std::remove_pointer_t<Theirs>);
  }
  return sizeof(Ours) == std::max(sizeof(Theirs), sizeof(int)) && !std::is_floating_point_v<Theirs> &&
         !std::is_class_v<Theirs>;
}

template <class... Ours, class Result, class... Theirs>
constexpr bool is_called_alike(Status (* /*ours*/)(Ours...), Result (* /*theirs*/)(Theirs...)) {
  return is_passed_alike<Status, Result>() && (is_passed_alike<Ours, Theirs>() && ...);
}

#ifdef __HIP_PLATFORM_AMD__
// This must repeat the header's declaration, and hides a template of the same name.
extern "C" hipError_t hipMallocFromPoolAsync(void**, size_t, hipMemPool_t, hipStream_t);
#endif

#define FUNCTION(member, name) static_assert(is_called_alike(decltype(Driver::member){}, decltype(&name){}));
#include "functions.inc"

#define SAME(ours, theirs) static_assert(static_cast<long>(ours) == static_cast<long>(theirs))
#define SAME_PLACE(Ours, ours, Theirs, theirs) \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && sizeof(Ours::ours) == sizeof(Theirs{}.theirs))

#ifdef __HIP_PLATFORM_AMD__
using Pool = hipMemPoolProps;
SAME(0, hipSuccess);
SAME(release_threshold, hipMemPoolAttrReleaseThreshold);
SAME(relaxed_capture, hipStreamCaptureModeRelaxed);
SAME(portable_and_mapped, hipHostRegisterPortable | hipHostRegisterMapped);
SAME(error_log, hipJitOptionErrorLogBuffer);
SAME(error_log_bytes, hipJitOptionErrorLogBufferSizeBytes);
SAME(infer_direction, hipMemcpyDefault);
SAME(PoolProperties{}.allocation_type, hipMemAllocationTypePinned);
SAME(PoolProperties{}.handle_types, hipMemHandleTypeNone);
SAME(PoolProperties{}.location_type, hipMemLocationTypeDevice);
SAME(alignof(HipProperties), alignof(hipDeviceProp_tR0600));
SAME_PLACE(HipProperties, cores, hipDeviceProp_tR0600, multiProcessorCount);
SAME_PLACE(HipProperties, architecture, hipDeviceProp_tR0600, gcnArchName);
#else
using Pool = CUmemPoolProps;
SAME(0, CUDA_SUCCESS);
SAME(0, NVRTC_SUCCESS);
SAME(invalid_option, NVRTC_ERROR_INVALID_OPTION);
SAME(clock_khz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
SAME(multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME(memory_clock_khz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
SAME(memory_bus_bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
SAME(capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME(capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME(most_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME(max_dynamic_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME(release_threshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
SAME(relaxed_capture, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME(portable_and_mapped, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
SAME(error_log, CU_JIT_ERROR_LOG_BUFFER);
SAME(error_log_bytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
SAME(PoolProperties{}.allocation_type, CU_MEM_ALLOCATION_TYPE_PINNED);
SAME(PoolProperties{}.handle_types, CU_MEM_HANDLE_TYPE_NONE);
SAME(PoolProperties{}.location_type, CU_MEM_LOCATION_TYPE_DEVICE);
SAME(EarlyStart{}.id, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
SAME_PLACE(EarlyStart, value, CUlaunchAttribute, value);
SAME(offsetof(LaunchConfig, block), offsetof(CUlaunchConfig, blockDimX));
SAME_PLACE(LaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes);
SAME_PLACE(LaunchConfig, stream, CUlaunchConfig, hStream);
SAME_PLACE(LaunchConfig, attributes, CUlaunchConfig, attrs);
SAME_PLACE(LaunchConfig, attribute_count, CUlaunchConfig, numAttrs);
#endif
SAME_PLACE(PoolProperties, allocation_type, Pool, allocType);
SAME_PLACE(PoolProperties, handle_types, Pool, handleTypes);
SAME_PLACE(PoolProperties, location_type, Pool, location.type);
SAME_PLACE(PoolProperties, device, Pool, location.id);

}  // namespace
}  // namespace tilec::jit::cuda
