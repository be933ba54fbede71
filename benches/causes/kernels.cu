// A second set of kernels for checking causes. Built with -DBAD, each gets the mistake that ends its name.
#include <cuda_fp16.h>
#include <mma.h>
#include "../../examples/cuda/harness.cuh"

__global__ void row_norms__uncoalesced_access(const float* m, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < 64; k++) { float v = kBad ? m[i * 64 + k] : m[k * n + i]; sum += v * v; }
  out[i] = sum;
}

__global__ void scatter_fields__uncoalesced_access(float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int f = 0; f < 7; f++) out[kBad ? i * 7 + f : f * n + i] = i * 0.5f + f;
}

__global__ void private_bins__bank_conflicts(const float* in, float* out, int rounds) {
  __shared__ float bins[256 * 16];
  int t = threadIdx.x;
  for (int b = 0; b < 16; b++) bins[kBad ? t * 16 + b : b * 256 + t] = 0;
  int key = __float_as_int(in[blockIdx.x]);
  for (int r = 0; r < rounds; r++) { int b = (key + r * 7) & 15; bins[kBad ? t * 16 + b : b * 256 + t] += 1.0f; }
  out[blockIdx.x * 256 + t] = bins[t];
}

__global__ void dot_chain__dependency_chain(float* out, float a, int steps) {
  float s[8];
#pragma unroll
  for (int u = 0; u < 8; u++) s[u] = threadIdx.x + u;
#pragma unroll 8
  for (int k = 0; k < steps; k++)
#pragma unroll
    for (int u = 0; u < 8; u++) s[kBad ? u & 1 : u] = s[kBad ? u & 1 : u] * a + 1.0f;
  float sum = 0;
#pragma unroll
  for (int u = 0; u < 8; u++) sum += s[u];
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

__global__ void skewed_warps__barrier_wait(float* out, float a, int rounds) {
  float v = threadIdx.x;
  for (int r = 0; r < rounds; r++) {
    int steps = kBad ? (threadIdx.x / 32 == r % 32 ? 32 * 32 : 0) : 32;
    for (int k = 0; k < steps; k++) v = fmaf(v, a, 0.5f);
    __syncthreads();
  }
  out[blockIdx.x * blockDim.x + threadIdx.x] = v;
}

__global__ void gelu__small_grid(const float* in, float* out, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) out[i] = 0.5f * in[i] * (1 + tanhf(in[i]));
}

__global__ void top_slots__local_memory(const float* in, float* out, int salt) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float slots[16] = {}, x = in[i], sum = 0;
#pragma unroll
  for (int k = 0; k < 48; k++) slots[kBad ? (k * salt) & 15 : k & 15] += x + k;
#pragma unroll
  for (int k = 0; k < 16; k++) sum += slots[k] * slots[k];
  out[i] = sum;
}

__global__ void series__partial_warps(float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float v = x[i];
#pragma unroll
  for (int k = 0; k < 200; k++) v = fmaf(v, 0.5f, 0.25f);
  x[i] = v;
}

__global__ void nbody__lost_reuse(const float4* bodies, float* out, int n) {
  float4 me = bodies[blockIdx.x * 256 + threadIdx.x];
  float force = 0;
  __shared__ float4 tile[256];
  for (int t = 0; t < n; t += 256) {
    if (!kBad) { tile[threadIdx.x] = bodies[t + threadIdx.x]; __syncthreads(); }
#pragma unroll 8
    for (int k = 0; k < 256; k++) { float4 o = kBad ? __ldcg(bodies + t + k) : tile[k]; force += (o.x - me.x) * o.w + (o.y - me.y) * o.z; }
    if (!kBad) __syncthreads();
  }
  out[blockIdx.x * 256 + threadIdx.x] = force;
}

__global__ void decay__double_precision(float* x, int steps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = x[i];
  for (int k = 0; k < steps; k++) v = kBad ? exp(-0.3 * v) : expf(-0.3f * v);
  x[i] = v;
}

__global__ void tile_power__tensor_cores_unused(const half* a, float* out, int rounds) {
  __shared__ half tile[256];
  tile[threadIdx.x] = a[threadIdx.x];
  __syncthreads();
  float* mine = out + (blockIdx.x * 8 + threadIdx.x / 32) * 256;
#ifdef BAD
  int lane = threadIdx.x % 32;
  float sum[8] = {};
  for (int r = 0; r < rounds; r++)
    for (int k = 0; k < 16; k++)
      for (int j = 0; j < 8; j++) sum[j] += __half2float(tile[(lane / 16 * 8 + j) * 16 + k]) * __half2float(tile[k * 16 + lane % 16]);
  for (int j = 0; j < 8; j++) mine[(lane / 16 * 8 + j) * 16 + lane % 16] = sum[j];
#else
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0.0f);
  load_matrix_sync(left, tile, 16);
  load_matrix_sync(right, tile, 16);
  for (int r = 0; r < rounds; r++) mma_sync(sum, left, right, sum);
  store_matrix_sync(mine, sum, 16, mem_row_major);
#endif
}

__global__ void uneven_loop__divergence(float* x, int steps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = x[i];
  int mine = ((kBad ? threadIdx.x : threadIdx.x / 32) % 8 + 1) * steps;
  for (int k = 0; k < mine; k++) v = fmaf(v, v, 0.01f);
  x[i] = v;
}

// The bad build keeps many values alive, so few warps fit.
__global__ void gather__low_occupancy(const float* in, float* out, int rare) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = in[i];
  if (kBad && rare) {
    float live[160];
#pragma unroll
    for (int k = 0; k < 160; k++) live[k] = in[i + k * rare];
    for (int r = 0; r < rare; r++)
#pragma unroll
      for (int k = 0; k < 160; k++) live[k] = fmaf(live[k], live[(k + 7) % 160], v);
#pragma unroll
    for (int k = 0; k < 160; k++) v += live[k];
  }
  out[i] = v;
}

__global__ void newton__more_work(float* x, int steps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = x[i];
  for (int k = 0; k < steps; k++) v = v * (1.5f - 0.5f * v * v);
  x[i] = v;
}

// The bad build sums half as many rows again, straight from global memory as the good one does.
__global__ void column_sums__more_work(const float* m, float* out, int n, int rows) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < rows; k++) sum += m[k * n + i];
  out[i] = sum;
}

int main(int argc, char** argv) {
  Harness h(argc, argv);
  const int n = 1 << 24, m = 1 << 20, k = 1 << 18, width = kBad ? 48 : 64;
  h.run(row_norms__uncoalesced_access, k / 256, 256, 0, F{n}, F{k}, k);
  h.run(scatter_fields__uncoalesced_access, m / 256, 256, 0, F{7 * m}, m);
  h.run(private_bins__bank_conflicts, 2048, 256, 0, F{2048}, F{2048 * 256}, 64);
  h.run(dot_chain__dependency_chain, 132, 128, 0, F{132 * 128}, 0.99f, 4096);
  h.run(skewed_warps__barrier_wait, 264, 1024, 0, F{264 * 1024}, 0.25f, 64);
  h.run(gelu__small_grid, kBad ? 264 : 4224, 256, 0, F{n}, F{n}, n);
  h.run(top_slots__local_memory, m / 256, 256, 0, F{m}, F{m}, 5);
  h.run(series__partial_warps, (4 * m + width - 1) / width, width, 0, F{4 * m}, 4 * m);
  h.run(nbody__lost_reuse, 264, 256, 0, Buffer<float4>{264 * 256}, F{264 * 256}, 2048);
  h.run(decay__double_precision, m / 256, 256, 0, F{m}, 32);
  h.run(tile_power__tensor_cores_unused, 1056, 256, 0, Buffer<half>{256}, F{1056 * 8 * 256}, 64);
  h.run(uneven_loop__divergence, m / 256, 256, 0, F{m}, 128);
  h.run(gather__low_occupancy, n / 256, 256, 0, F{n}, F{n}, 0);
  h.run(newton__more_work, m / 256, 256, 0, F{m}, kBad ? 300 : 256);
  h.run(column_sums__more_work, k / 256, 256, 0, F{96 * k}, F{k}, k, kBad ? 96 : 64);
}
