// Compiles matmul.tile as it runs, and multiplies two matrices: on the GPU if there is one, else on the interpreter.
#include <tilec/tilec.h>

#include <cstdio>
#include <cstdlib>

#ifdef HAS_CUDA
#include <cuda_runtime_api.h>
#endif

namespace {

constexpr int M = 200, N = 264, K = 136;

/// Memory that both the host and the device reach.
float* allocate(int count, int& device) {
#ifdef HAS_CUDA
  if (void* managed = nullptr; cudaMallocManaged(&managed, count * sizeof(float)) == cudaSuccess) {
    cudaGetDevice(&device);
    return static_cast<float*>(managed);
  }
#endif
  device = tilec::host;
  return new float[count];
}

}  // namespace

int main() try {
  int device = 0;
  float* const a = allocate(M * K + K * N + M * N, device);
  float* const b = a + M * K;
  float* const c = b + K * N;
  for (int i = 0; i < M * K + K * N; ++i) a[i] = static_cast<float>(i % 7 - 3);

  const auto matrix = [&](float* data, int rows, int columns) {
    return tilec::TensorView(data, tilec::Type::f32, {rows, columns}, device);
  };
  const tilec::Function matmul = tilec::Module::from_file(MATMUL_TILE).kernel("matmul");
  matmul.launch({matrix(a, M, K), matrix(b, K, N), matrix(c, M, N)});
  if (device != tilec::host) tilec::synchronize(device);

  int right = 0;
  for (int i = 0; i < M * N; ++i) {
    float sum = 0;
    for (int k = 0; k < K; ++k) sum += a[i / N * K + k] * b[k * N + i % N];
    right += c[i] == sum ? 1 : 0;
  }
  std::printf("%s: %d of %d elements are right\n", device == tilec::host ? "Interpreter" : "GPU", right, M * N);
  return right == M * N ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const tilec::Failure& failure) {
  std::fputs(failure.what(), stderr);
  return EXIT_FAILURE;
}
