// Calls the launchers that standalone.cpp emits. It prints one line if all is well, with or without a GPU.
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <string.h>

#include "hopper.h"
#include "lookup.h"
#include "matmul.h"

enum { M = 200, N = 264, K = 136, V = 3, IDS = 4 };

static void expect(tilec_status status, tilec_code code, const char* words) {
  if (status.code != code || !strstr(status.message, words))
    printf("expected %d \"%s\", not %d \"%s\"\n", code, words, status.code, status.message);
}

static tilec_tensor1 vector(const void* data, long long size) { return (tilec_tensor1){data, {size}, {1}}; }

static tilec_tensor2 matrix(const void* data, long long rows, long long columns) {
  return (tilec_tensor2){data, {rows, columns}, {columns, 1}};
}

static uint16_t bf16_of(float exact) {
  uint32_t bits;
  memcpy(&bits, &exact, sizeof bits);
  return (uint16_t)(bits >> 16);
}

// These are refused before the device is looked for, so the memory is never touched.
static void refuse_bad_arguments(void) {
  static float memory[64];
  const tilec_tensor2 a = matrix(memory, 2, 4), b = matrix(memory + 16, 4, 2), c = matrix(memory + 32, 2, 2);
  expect(matmul_launch(matrix(NULL, 2, 4), b, c, NULL), TILEC_BAD_ARGUMENT, "'a' is a null pointer");
  expect(matmul_launch(a, matrix((char*)b.data + 1, 4, 2), c, NULL), TILEC_BAD_ARGUMENT, "'b' is at");
  expect(matmul_launch(a, b, matrix(c.data, -2, 2), NULL), TILEC_BAD_ARGUMENT, "size 0 of 'c' is -2");
  expect(matmul_launch(a, matrix(b.data, 7, 2), c, NULL), TILEC_BAD_ARGUMENT, "7");
  expect(matmul_launch(a, b, matrix(memory + 3, 2, 2), NULL), TILEC_BAD_ARGUMENT, "'c' is written, but overlaps 'a'");
  expect(matmul_launch(a, b, (tilec_tensor2){c.data, {2, 2}, {1, 1}}, NULL), TILEC_BAD_ARGUMENT, "overlaps itself");
  expect(matmul_launch(a, b, (tilec_tensor2){c.data, {2, 2}, {0, 1}}, NULL), TILEC_BAD_ARGUMENT, "overlaps itself");
  expect(matmul_launch((tilec_tensor2){a.data, {2, 4}, {INT64_MAX, 1}}, b, c, NULL), TILEC_BAD_ARGUMENT, "'a' spans");

  // Views with gaps: a column of `a` may be written over, or the gaps between its rows may.
  const tilec_tensor2 pitched = {memory, {2, 4}, {8, 1}};
  expect(matmul_launch(pitched, b, (tilec_tensor2){(uint16_t*)memory + 3, {2, 2}, {8, 1}}, NULL), TILEC_BAD_ARGUMENT,
         "overlaps 'a'");
  expect(matmul_launch(pitched, matrix(b.data, 4, 3), (tilec_tensor2){(uint16_t*)memory + 4, {2, 2}, {8, 1}}, NULL),
         TILEC_BAD_ARGUMENT, "must be N = 3");
  expect(matmul_launch(a, b, (tilec_tensor2){c.data, {4, 3}, {2, 3}}, NULL), TILEC_BAD_ARGUMENT, "overlaps itself");
}

// Small integers, whose sums bf16 holds exactly.
static void multiply(uint16_t* a) {
  uint16_t *b = a + M * K, *c = b + K * N;
  for (int i = 0; i < M * K; ++i) a[i] = bf16_of((float)(i % 7 % 3 - 1));
  for (int i = 0; i < K * N; ++i) b[i] = bf16_of((float)(i % 5 % 3 - 1));
  expect(matmul_launch(matrix(a, M, K), matrix(b, K, N), matrix(c, M, N), NULL), TILEC_OK, "");
  cudaDeviceSynchronize();
  int wrong = 0;
  for (int i = 0; i < M * N; ++i) {
    int sum = 0;
    for (int k = 0; k < K; ++k) sum += ((i / N * K + k) % 7 % 3 - 1) * ((k * N + i % N) % 5 % 3 - 1);
    wrong += c[i] != bf16_of((float)sum);
  }
  if (wrong) printf("%d elements of the product are wrong\n", wrong);
  expect(matmul_launch(matrix(NULL, 0, K), matrix(b, K, N), matrix(NULL, 0, N), NULL), TILEC_OK, "");
}

static void look_up(float* table) {
  float *found = table + 4, *total = found + IDS;
  int* ids = (int*)(total + 4);
  for (int i = 0; i < V; ++i) table[i] = (float)(i + 1);
  for (int i = 0; i < IDS; ++i) ids[i] = i % V;
  const tilec_tensor1 t = vector(table, V), i = vector(ids, IDS), f = vector(found, IDS);
  const tilec_tensor0 sum = {total};
  expect(hopper_lookup_launch(t, i, 2, f, sum, NULL), TILEC_UNSUPPORTED_DEVICE, "sm_90a");
  expect(lookup_launch(t, i, 1e-9f, f, sum, NULL), TILEC_BAD_ARGUMENT, ":4: ");  // 0 as an f16
  expect(lookup_launch(t, i, 2, f, sum, NULL), TILEC_OK, "");
  cudaDeviceSynchronize();
  expect(lookup_failure(), TILEC_OK, "");
  if (found[1] != 6 || *total != 14) printf("lookup gave %g and %g\n", found[1], *total);

  ids[2] = V;
  lookup_launch(t, i, 2, f, sum, NULL);  // the first block may already have failed when the second is launched
  cudaDeviceSynchronize();
  expect(lookup_failure(), TILEC_CHECK_FAILED, ":7: ");
}

int main(void) {
  refuse_bad_arguments();
  void* memory = NULL;
  if (cudaMallocManaged(&memory, 2 * (M * K + K * N + M * N + 1), cudaMemAttachGlobal) != cudaSuccess) {
    const tilec_tensor2 empty = matrix(NULL, 0, 0);
    expect(matmul_launch(empty, empty, empty, NULL), TILEC_NO_DEVICE, "no device");
    puts("no device");
    return 0;
  }
  multiply(memory);
  multiply((uint16_t*)memory + 1);  // misaligned, for the variant that assumes nothing
  look_up(memory);
  puts("ran on the device");
  return 0;
}
