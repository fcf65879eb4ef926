// Stands in for libamdhip64 and libhiprtc, of the version that ends its file's name. It has two cards of the
// architecture in $ARCHITECTURE. A binary is the source itself, and launches run it in the emulator. Its clock gives
// each launch a microsecond for each block.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "emulator/emulator.h"

namespace {

namespace emulator = tilec::emulator;

constexpr int invalid_value = 1, out_of_memory = 2, cards = 2;
thread_local int current_card = 0, last_error = 0;

struct Function {
  const emulator::Program* program;
  std::string name;
};

std::mutex sources_mutex;
std::deque<std::string> sources;
float milliseconds = 0;
std::deque<emulator::Program> modules;
std::deque<Function> functions;
std::map<void*, size_t> allocations;

std::string architecture() {
  const char* name = std::getenv("ARCHITECTURE");
  return name != nullptr ? name : "gfx942";
}

int major_version() {
  Dl_info self{};
  dladdr(&sources, &self);
  return std::string_view(self.dli_fname).back() - '0';
}

void name_version(const char* library) {
  if (std::getenv("VERSIONS") != nullptr) std::fprintf(stderr, "%s %d\n", library, major_version());
}

template <class T>
int give(T* result, T value) {
  *result = value;
  return 0;
}

int trace(const char* action, void* stream) {
  if (std::getenv("TRACE") != nullptr) std::fprintf(stderr, "%s on GPU %d, stream %p\n", action, current_card, stream);
  return 0;
}

int allocate(void** memory, size_t bytes) {
  if (bytes >> 40 != 0) return last_error = out_of_memory;
  allocations[*memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256)] = bytes;
  return 0;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int hiprtcVersion(int* major, int* minor) { return give(major, major_version()) + give(minor, 0); }
int hiprtcCreateProgram(std::string** program, const char* source) {
  const std::scoped_lock lock(sources_mutex);
  return give(program, &sources.emplace_back(source));
}
int hiprtcDestroyProgram() { return 0; }
int hiprtcGetProgramLogSize(std::string* /*program*/, size_t* size) { return give<size_t>(size, 0); }
int hiprtcGetCodeSize(std::string* program, size_t* size) { return give(size, program->size()); }

int hiprtcGetCode(std::string* program, char* code) {
  program->copy(code, program->size());
  return 0;
}

int hiprtcCompileProgram(std::string* /*program*/, int count, const char** options) {
  name_version("HIPRTC");
  for (int i = 0; i < count; ++i) {
    if (options[i] == "--offload-arch=" + architecture()) return 0;
  }
  std::abort();  // as HIPRTC does, on a name that it does not know
}

int hipInit(unsigned flags) {
  name_version("run time");
  return flags == 0 ? 0 : invalid_value;
}

int hipDriverGetVersion(int* version) { return give(version, major_version() * 10'000'000 + 42134); }
int hipGetLastError() { return std::exchange(last_error, 0); }
int hipDrvGetErrorName(int /*status*/, const char** name) { return give(name, "hipErrorUnknown"); }
int hipDrvGetErrorString(int /*status*/, const char** words) { return give(words, "unknown error"); }
int hipGetDeviceCount(int* count) { return give(count, cards); }
int hipDeviceGet(int* device, int number) { return give(device, number); }
int hipGetDevice(int* device) { return give(device, current_card); }
int hipSetDevice(int device) { return device < cards ? give(&current_card, device) : invalid_value; }
int hipThreadExchangeStreamCaptureMode() { return 0; }
int hipStreamSynchronize(void* stream) { return trace("wait", stream); }

int hipStreamIsCapturing(void* /*stream*/, int* status) {
  return give(status, std::getenv("CAPTURING") != nullptr ? 1 : 0);
}
int hipModuleUnload() { return 0; }

int hipEventCreateWithFlags(float** event) { return give(event, new float); }
int hipEventRecord(float* event) { return give(event, milliseconds); }
int hipEventElapsedTime(float* elapsed, const float* start, const float* end) { return give(elapsed, *end - *start); }

int hipEventDestroy(const float* event) {
  delete event;
  return 0;
}

int hipGetDevicePropertiesR0600(char* properties, int /*device*/) {
  constexpr int cores = 4, cores_offset = 388, name_offset = 1160, size = 1472;
  std::memset(properties, 0, size);
  std::memcpy(properties + cores_offset, &cores, sizeof cores);
  (architecture() + ":sramecc+:xnack-").copy(properties + name_offset, 255);
  return 0;
}

int hipMemPoolCreate(void** pool) { return give<void*>(pool, &allocations); }
int hipMemPoolSetAttribute() { return 0; }
int hipMallocFromPoolAsync(void** memory, size_t bytes) { return allocate(memory, bytes); }
int hipHostRegister(void* memory, size_t bytes) { return give(&allocations[memory], bytes); }
int hipHostGetDevicePointer(void** on_device, void* on_host) { return give(on_device, on_host); }

int hipFreeAsync(void* memory) {
  if (allocations.erase(memory) == 0) std::abort();
  std::free(memory);
  return 0;
}

int hipMemsetAsync(void* to, int byte, size_t bytes) {
  std::memset(to, byte, bytes);
  return 0;
}

int hipMemcpyAsync(void* to, const void* from, size_t bytes, int kind) {
  constexpr int inferred = 4;
  std::memcpy(to, from, bytes);
  return kind == inferred ? 0 : invalid_value;
}

int hipModuleLoadDataEx(emulator::Program** module, const char* image) {
  return give(module, &modules.emplace_back(image, emulator::family_of(architecture())));
}

int hipModuleGetFunction(Function** function, const emulator::Program* module, const char* name) {
  return give(function, &functions.emplace_back(Function{module, name}));
}

int hipModuleLaunchKernel(const Function* function, unsigned blocks, unsigned /*y*/, unsigned /*z*/, int threads,
                          unsigned /*y*/, unsigned /*z*/, int shared_bytes, void* stream, void** parameters) {
  if (uint64_t{blocks} * threads >> 32 != 0) return invalid_value;
  std::vector<emulator::Buffer> buffers;
  buffers.reserve(allocations.size());
  for (const auto& [memory, bytes] : allocations) buffers.push_back({memory, bytes});
  milliseconds += 1e-3F * static_cast<float>(blocks);
  try {
    function->program->launch(function->name, blocks, threads, shared_bytes, parameters, buffers);
  } catch (const emulator::Trap&) {
    std::abort();  // as ROCm 6 does, from a thread of its own
  }
  return trace("launch", stream);
}
}
#pragma GCC visibility pop
