// What an ahead-of-time launcher needs on the host. See types.cuh for how these files are read.
// For HIP, the printer respells the `cuda` prefix of the runtime's names.

#undef DEVICE
#define DEVICE inline

DEVICE f32 rsqrtf(f32 x) { return f32(1 / sqrt(f64(x))); }

DEVICE f64 rsqrt(f64 x) { return 1 / sqrt(x); }

// ---- Status

#define TILEC_TRY(step) \
  if (const tilec_status tilec_result = step; tilec_result.code != TILEC_OK) return tilec_result

DEVICE tilec_status refusal(tilec_code code, const char* format, ...) {
  tilec_status status = {code, {}};
  va_list values;
  va_start(values, format);
  vsnprintf(status.message, sizeof status.message, format, values);
  va_end(values);
  return status;
}

DEVICE tilec_status status_of(cudaError_t error, const char* step, tilec_code code = TILEC_RUNTIME_ERROR) {
  if (error == cudaSuccess) return {};
  (void)cudaGetLastError();
  return refusal(code, "%s: %s", step, cudaGetErrorString(error));
}

// ---- Arguments

struct TensorArgument : Footprint {
  const char* name;
};

DEVICE tilec_status check_tensor(const TensorArgument& tensor, bool is_written) {
  f64 bytes = 0;
  for (int d = 0; d < tensor.rank; ++d) {
    if (tensor.sizes[d] < 0)
      return refusal(TILEC_BAD_ARGUMENT, "size %d of '%s' is %lld", d, tensor.name, tensor.sizes[d]);
    bytes += (f64(tensor.sizes[d]) - 1) * fabs(f64(tensor.strides[d])) * tensor.element_bytes;
  }
  if (tensor.is_empty()) return {};
  if (bytes >= 0x1p60) return refusal(TILEC_BAD_ARGUMENT, "'%s' spans %g bytes", tensor.name, bytes);
  if (tensor.data == nullptr) return refusal(TILEC_BAD_ARGUMENT, "'%s' is a null pointer", tensor.name);
  if (u64(tensor.data) % tensor.element_bytes != 0)
    return refusal(TILEC_BAD_ARGUMENT, "'%s' is at %p, which is not a multiple of its element's %d bytes", tensor.name,
                   tensor.data, tensor.element_bytes);
  if (is_written && repeats_an_element(tensor))
    return refusal(TILEC_BAD_ARGUMENT, "'%s' is written, but overlaps itself", tensor.name);
  return {};
}

DEVICE tilec_status check_apart(const TensorArgument& written, const TensorArgument& other, bool may_be_the_same) {
  if ((may_be_the_same && are_one_view(written, other)) || !share_a_byte(written, other)) return {};
  return refusal(TILEC_BAD_ARGUMENT, "'%s' is written, but overlaps '%s': the first is at %p, the second at %p",
                 written.name, other.name, written.data, other.data);
}

// ---- The device

struct Gpu {
  int index = 0, cores = 0, shared_bytes = 0, reaches_the_host = 0;
  tilec_status trouble = {};  // why a kernel could not even be looked at
};

DEVICE tilec_status find_gpu(Gpu& gpu) {
  TILEC_TRY(status_of(cudaGetDevice(&gpu.index), "no device", TILEC_NO_DEVICE));
  const auto ask = [&](int& value, cudaDeviceAttr attribute) {
    return status_of(cudaDeviceGetAttribute(&value, attribute, gpu.index), "no device", TILEC_NO_DEVICE);
  };
  TILEC_TRY(ask(gpu.cores, cudaDevAttrMultiProcessorCount));
  TILEC_TRY(ask(gpu.reaches_the_host, cudaDevAttrPageableMemoryAccess));
  return ask(gpu.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin);
}

// A kernel that touched memory which the device cannot reach would end the device's context.
DEVICE tilec_status check_reachable(const Gpu& gpu, const TensorArgument& tensor) {
  if (tensor.is_empty()) return {};
  cudaPointerAttributes attributes;
  TILEC_TRY(status_of(cudaPointerGetAttributes(&attributes, tensor.data), "looking a pointer up"));
  if (attributes.type == cudaMemoryTypeDevice && attributes.device != gpu.index && attributes.devicePointer == nullptr)
    return refusal(TILEC_BAD_ARGUMENT, "'%s' is on device %d, which the current one, %d, cannot reach", tensor.name,
                   attributes.device, gpu.index);
  if (attributes.type != cudaMemoryTypeUnregistered || gpu.reaches_the_host) return {};
  return refusal(TILEC_BAD_ARGUMENT, "'%s' is at %p, which is not the device's memory", tensor.name, tensor.data);
}

// Where the compiler was not asked for an architecture that suits a kernel, it is missing or is an empty one.
template <class Kernel> DEVICE bool can_run(Gpu& gpu, Kernel* kernel, int shared_bytes) {
  cudaFuncAttributes attributes;
  const cudaError_t error = cudaFuncGetAttributes(&attributes, (const void*)kernel);
  const bool is_missing = error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction;
  if (const tilec_status status = status_of(error, "loading a kernel"); !is_missing) gpu.trouble = status;
  return error == cudaSuccess && attributes.maxThreadsPerBlock > 1 && shared_bytes <= gpu.shared_bytes;
}

DEVICE cudaError_t start_in_turn(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                                 cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

// For a kernel that itself waits for the one ahead of it. Before CUDA 12.3 a graph could not capture that.
DEVICE cudaError_t start_early(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                               cudaStream_t stream) {
  int version = 0;
  (void)cudaDriverGetVersion(&version);
  cudaLaunchAttribute early = {};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = version >= 12030;
  const cudaLaunchConfig_t config = {grid, block, shared_bytes, stream, &early, 1};
  return cudaLaunchKernelExC(&config, kernel, arguments);
}

template <class Kernel, class... Arguments>
DEVICE tilec_status launch_kernel(cudaError_t (*start)(const void*, dim3, dim3, void**, size_t, cudaStream_t),
                                  Kernel* kernel, i64 blocks, int threads, int shared_bytes, void* stream,
                                  const Arguments&... arguments) {
  if (blocks <= 0) return {};
  if (blocks > 0x7FFFFFFF) return refusal(TILEC_BAD_ARGUMENT, "the sizes need %lld blocks, above 2^31 - 1", blocks);
  if (shared_bytes > 48 * 1024) {
    TILEC_TRY(status_of(
        cudaFuncSetAttribute((const void*)kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
        "asking for shared memory"));
  }
  void* pointers[] = {(void*)&arguments..., nullptr};
  const dim3 grid = u32(blocks), block = u32(threads);
  return status_of(start((const void*)kernel, grid, block, pointers, shared_bytes, (cudaStream_t)stream), "launching");
}

// A dense tensor that lives as long as the work queued on the stream before it goes out of scope.
template <int RANK> struct ScratchTensor {
  void* stream;
  i64 sizes[RANK + 1];
  i64 strides[RANK + 1] = {};
  void* data = nullptr;
  tilec_status allocate(int element_bytes) {
    i64 elements = 1;
    for (int d = RANK - 1; d >= 0; --d) {
      sizes[d] = maximum(sizes[d], 0ll);
      if (f64(elements) * f64(sizes[d]) > 0x1p56)
        return refusal(TILEC_BAD_ARGUMENT, "size %d of a scratch tensor would be %lld", d, sizes[d]);
      strides[d] = elements;
      elements *= sizes[d];
    }
    if (elements == 0) return {};
    return status_of(cudaMallocAsync(&data, elements * element_bytes, (cudaStream_t)stream), "allocating scratch");
  }
  ~ScratchTensor() {
    if (data != nullptr) (void)cudaFreeAsync(data, (cudaStream_t)stream);
  }
};

// Dimensions go from the innermost; the innermost has no stride. An empty tensor leaves the map as it is.
DEVICE tilec_status encode_map(CUtensorMap& map, const void* data, int element_bytes, int swizzle_bytes, int rank,
                               const u64 (&sizes)[5], const u64 (&byte_strides)[4], const u32 (&box)[5]) {
  for (int d = 0; d < rank; ++d)
    if (i64(sizes[d]) <= 0) return {};
  void* encode = nullptr;
  TILEC_TRY(status_of(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault),
                      "finding cuTensorMapEncodeTiled"));
  if (encode == nullptr) return refusal(TILEC_RUNTIME_ERROR, "the driver has no cuTensorMapEncodeTiled");
  const u32 steps[5] = {1, 1, 1, 1, 1};
  const CUresult result = ((decltype(&cuTensorMapEncodeTiled))encode)(
      &map,
      element_bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
      : element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
      : element_bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                           : CU_TENSOR_MAP_DATA_TYPE_UINT64,
      rank, (void*)data, (const cuuint64_t*)sizes, (const cuuint64_t*)byte_strides, box, steps,
      CU_TENSOR_MAP_INTERLEAVE_NONE,
      swizzle_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
      : swizzle_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
      : swizzle_bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                            : CU_TENSOR_MAP_SWIZZLE_NONE,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) return refusal(TILEC_RUNTIME_ERROR, "cuTensorMapEncodeTiled gave error %d", int(result));
  return {};
}

// ---- Checks that fail on the device

// For each of a kernel's launches, the number of the site that failed, or 0. The memory is the program's own, so it
// can still be read once the trap has ended the device's context.
template <int COUNT> struct alignas(4096) FailureRecord {
  volatile u32 sites[COUNT];
  tilec_status show_to_device(u32*& address) {
    if (status_of(cudaHostGetDevicePointer((void**)&address, this, 0), "").code == TILEC_OK) return {};
    // Registering is no part of a graph that may be being captured. It fails, harmlessly, if another thread was first.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    (void)cudaThreadExchangeStreamCaptureMode(&mode);
    status_of(cudaHostRegister(this, sizeof *this, cudaHostRegisterPortable | cudaHostRegisterMapped), "");
    (void)cudaThreadExchangeStreamCaptureMode(&mode);
    return status_of(cudaHostGetDevicePointer((void**)&address, this, 0), "mapping the record of failed checks");
  }
  tilec_status take(int launch, const char* const* messages) {
    const u32 site = sites[launch];
    if (site == 0) return {};
    sites[launch] = 0;
    return refusal(TILEC_CHECK_FAILED, "%s", messages[site - 1]);
  }
};
