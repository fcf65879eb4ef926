// Multiplies two matrices with the launcher that tilec emits for matmul.tile.
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <string.h>

#include "matmul.h"

enum { M = 200, N = 264, K = 136 };

static uint16_t a[M][K], b[K][N], c[M][N];

// A bf16 is the upper half of a float, and holds small integers exactly.
static uint16_t bf16(int whole) {
  const float value = (float)whole;
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (uint16_t)(bits >> 16);
}

static int a_at(int m, int k) { return (m + k) % 7 % 3 - 1; }
static int b_at(int k, int n) { return (k * n) % 5 % 3 - 1; }

// Without a GPU the copy fails, and the launcher is left to say why.
static tilec_tensor2 on_device(void* matrix, long long rows, long long columns) {
  void* copy = NULL;
  if (cudaMalloc(&copy, 2 * rows * columns) != cudaSuccess) copy = matrix;
  cudaMemcpy(copy, matrix, 2 * rows * columns, cudaMemcpyHostToDevice);
  return (tilec_tensor2){copy, {rows, columns}, {columns, 1}};
}

int main(void) {
  for (int k = 0; k < K; ++k) {
    for (int m = 0; m < M; ++m) a[m][k] = bf16(a_at(m, k));
    for (int n = 0; n < N; ++n) b[k][n] = bf16(b_at(k, n));
  }
  const tilec_tensor2 product = on_device(c, M, N);
  const tilec_status status = matmul_launch(on_device(a, M, K), on_device(b, K, N), product, NULL);
  if (status.code != TILEC_OK) {
    fprintf(stderr, "%s\n", status.message);
    return 1;
  }
  cudaMemcpy(c, product.data, sizeof c, cudaMemcpyDeviceToHost);

  int right = 0;
  for (int m = 0; m < M; ++m) {
    for (int n = 0; n < N; ++n) {
      int sum = 0;
      for (int k = 0; k < K; ++k) sum += a_at(m, k) * b_at(k, n);
      right += c[m][n] == bf16(sum);
    }
  }
  printf("GPU: %d of %d elements are right\n", right, M * N);
  return right != M * N;
}
