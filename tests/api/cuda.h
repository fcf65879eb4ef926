// What a caller of tilec does with the CUDA driver for itself. Shared with bench/launch.cpp.
#pragma once

#include <stdexcept>

#include "jit/system.h"

namespace tilec::test {

/// Calls the driver's function of this name, whose parameters must be of just these types.
template <class... Arguments>
void cuda(const std::string& name, Arguments... arguments) {
  static const jit::Library driver("libcuda.so.1");
  int (*const function)(Arguments...) = driver[name];
  if (const int status = function(arguments...); status != 0) {
    throw std::runtime_error(name + " gave CUDA error " + std::to_string(status));
  }
}

/// Makes GPU 0 current, and returns a stream that does not wait for the default one.
inline void* start_gpu() {
  constexpr unsigned non_blocking = 1;
  void* context = nullptr;
  void* stream = nullptr;
  cuda("cuInit", 0U);
  cuda("cuDevicePrimaryCtxRetain", &context, 0);
  cuda("cuCtxSetCurrent", context);
  cuda("cuStreamCreate", &stream, non_blocking);
  return stream;
}

/// The graph of what the action queues, captured in the strictest mode.
template <class Action>
void* capture(void* stream, const Action& action) {
  constexpr int global_mode = 0;
  void* graph = nullptr;
  cuda("cuStreamBeginCapture_v2", stream, global_mode);
  action();
  cuda("cuStreamEndCapture", stream, &graph);
  return graph;
}

}  // namespace tilec::test
