// Adds two matrices and transposes the sum, as often as the argument says. -DBAD plants a mistake.
// It has not been compiled by mcc or run on hardware.

#include <musa_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int SIDE = 2048, COUNT = SIDE * SIDE, TILE = 32, ROWS = 8;
#ifdef BAD
constexpr int ADD_BLOCKS = 8;
#else
constexpr int ADD_BLOCKS = 4096;
#endif

__global__ void vector_add(const float* a, const float* b, float* sum, int count) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) sum[i] = a[i] + b[i];
}

__global__ void transpose(const float* in, float* out, int side) {
  __shared__ float tile[TILE][TILE + 1];
  const int left = blockIdx.x * TILE, top = blockIdx.y * TILE, x = threadIdx.x;
  for (int y = threadIdx.y; y < TILE; y += ROWS) tile[y][x] = in[(top + y) * side + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < TILE; y += ROWS) out[(left + y) * side + top + x] = tile[x][y];
}

static void check(musaError_t status) {
  if (status == musaSuccess) return;
  std::fprintf(stderr, "%s\n", musaGetErrorString(status));
  std::exit(1);
}

int main(int argc, char** argv) {
  const int repeats = argc > 1 ? std::atoi(argv[1]) : 1;
  const size_t bytes = COUNT * sizeof(float);
  std::vector<float> host(COUNT);
  for (int i = 0; i < COUNT; i++) host[i] = i;

  float *a, *b, *sum, *out;
  for (float** buffer : {&a, &b, &sum, &out}) check(musaMalloc(reinterpret_cast<void**>(buffer), bytes));
  for (float* input : {a, b}) check(musaMemcpy(input, host.data(), bytes, musaMemcpyHostToDevice));

  for (int repeat = 0; repeat < repeats; repeat++) {
    vector_add<<<ADD_BLOCKS, 256>>>(a, b, sum, COUNT);
    transpose<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, ROWS)>>>(sum, out, SIDE);
    check(musaGetLastError());
  }

  check(musaMemcpy(host.data(), out, bytes, musaMemcpyDeviceToHost));
  for (int i = 0; i < COUNT; i++) {
    if (host[i] != 2.0f * (i % SIDE * SIDE + i / SIDE)) {
      std::fprintf(stderr, "element %d is wrong\n", i);
      return 1;
    }
  }
}
