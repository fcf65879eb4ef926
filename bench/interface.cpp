// The C++ interface behind two C functions, so that interfaces.py can time it in turn with PyTorch's kernels.
#include <tilec/tilec.h>

#include <cstdio>
#include <span>

#pragma GCC visibility push(default)
extern "C" {

/// A tensor of bf16, f32 or i64, told apart by its element's bytes; or, with no data, a scalar's default.
struct Argument {
  const void* data;
  int64_t element_bytes, rank;
  std::array<int64_t, 4> shape, strides;
};

/// `defines` has names and values in turn. Returns null, having printed why, if there is no such kernel.
tilec::Function* open_kernel(const char* path, const char* name, const char* const* defines, size_t count) try {
  tilec::Options options;
  for (size_t i = 0; i < count; i += 2) options.defines[defines[i]] = defines[i + 1];
  return new tilec::Function(tilec::Module::from_file(path).kernel(name, options));
} catch (const tilec::Failure& failure) {
  std::fputs(failure.what(), stderr);
  return nullptr;
}

bool launch_kernel(const tilec::Function* function, const Argument* arguments, size_t count, void* stream) try {
  std::vector<tilec::Value> values;
  for (const auto& [data, bytes, rank, shape, strides] : std::span(arguments, count)) {
    tilec::Value& value = values.emplace_back();
    if (data == nullptr) continue;
    const tilec::Type type = bytes == 2 ? tilec::Type::bf16 : bytes == 4 ? tilec::Type::f32 : tilec::Type::i64;
    value = tilec::TensorView(data, type, {shape.begin(), shape.begin() + rank}, 0,
                              {strides.begin(), strides.begin() + rank});
  }
  function->launch(values, stream);
  return true;
} catch (const tilec::Failure& failure) {
  std::fputs(failure.what(), stderr);
  return false;
}
}
#pragma GCC visibility pop
