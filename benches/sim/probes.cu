// Kernels that each load one part of the device, so that its figure can be read off their time.
// Their launches are in perfgate.toml.
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void

__device__ unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL empty() {}

// Load latency. The buffer holds zeros, which only serve to make each address wait for the last load.

template <class Load> __device__ unsigned chase(const unsigned* zeros, unsigned at, unsigned stride, int steps, Load load) {
#pragma unroll 16
  for (int k = 0; k < steps; k++) at += stride + load(zeros + at);
  return at;
}

KERNEL chain_l1(const unsigned* zeros, unsigned* out, int steps) {
  out[threadIdx.x] = chase(zeros, threadIdx.x, 0, steps, [](const unsigned* p) { return *p; });
}

KERNEL chain_past_l1(const unsigned* zeros, unsigned* out, unsigned lane_stride, unsigned stride, int steps) {
  out[threadIdx.x] = chase(zeros, threadIdx.x * lane_stride, stride, steps, [](const unsigned* p) { return __ldcg(p); });
}

// Each launch goes on where the last one stopped, or it would find its lines in L2.
KERNEL chain_fresh(const unsigned* zeros, unsigned* cursor, unsigned stride, int steps) {
  unsigned end = chase(zeros, *cursor + threadIdx.x, stride, steps, [](const unsigned* p) { return __ldcg(p); });
  if (threadIdx.x == 0) *cursor = end;
}

// Streams. A thread moves four vectors, so that block launch is not the limit.

__device__ unsigned stream_index(int k) { return (blockIdx.x * 4 + k) * blockDim.x + threadIdx.x; }

KERNEL stream_read(const float4* in, float* out) {
  float sum = 0;
  for (int k = 0; k < 4; k++) {
    float4 v = in[stream_index(k)];
    sum += v.x + v.y + v.z + v.w;
  }
  // Never true, but it keeps the loads.
  if (sum > 100) *out = sum;
}

KERNEL stream_write(float4* out) {
  float v = thread_index();
  for (int k = 0; k < 4; k++) out[stream_index(k)] = make_float4(v, v + 0.3f, v + 0.7f, k);
}

KERNEL stream_copy(const float4* __restrict__ in, float4* __restrict__ out) {
  for (int k = 0; k < 4; k++) out[stream_index(k)] = in[stream_index(k)];
}

// Eight loads a step, all hitting L1. `drift` is zero: it stops the loads from being hoisted.
KERNEL l1_loads(const float* in, float* out, int offset, int lane_stride, int drift, int steps) {
  const float* p = in + offset + threadIdx.x % 32 * lane_stride;
  float sum = 0;
  for (int k = 0; k < steps; k++, p += drift)
    for (int u = 0; u < 8; u++) sum += p[u * 1056];
  out[thread_index()] = sum;
}

__device__ unsigned scramble(unsigned h) {
  h = (h ^ h >> 16) * 0x7feb352d;
  h = (h ^ h >> 15) * 0x846ca68b;
  return h ^ h >> 16;
}

KERNEL gather(const float* in, float* out, unsigned mask) {
  float sum = 0;
  for (int k = 0; k < 16; k++) sum += in[scramble(thread_index() * 16 + k) & mask];
  out[thread_index()] = sum;
}

// Atomics. `mask` sets how many addresses there are, and `spacing` how far apart.

KERNEL atomic_f32(float* bins, unsigned mask, unsigned spacing) { atomicAdd(&bins[(thread_index() & mask) * spacing], 1.0f); }
KERNEL atomic_u32(unsigned* bins, unsigned mask, unsigned spacing) { atomicAdd(&bins[(thread_index() & mask) * spacing], threadIdx.x); }

template <class T> __device__ void shared_atomics(T* out, unsigned mask, int steps) {
  __shared__ T bins[256];
  bins[threadIdx.x] = 0;
  __syncthreads();
  for (int k = 0; k < steps; k++) atomicAdd(&bins[threadIdx.x & mask], (T)threadIdx.x);
  __syncthreads();
  out[thread_index()] = bins[threadIdx.x];
}

KERNEL shared_atomic_f32(float* out, unsigned mask, int steps) { shared_atomics(out, mask, steps); }
KERNEL shared_atomic_u32(unsigned* out, unsigned mask, int steps) { shared_atomics(out, mask, steps); }

// Pipes. A step is 64 calls of `op`: in eight chains for throughput, or in one for latency.

template <int kChains, class T, class Op> __device__ void repeat(T* data, int steps, Op op) {
  T v[kChains];
  for (int u = 0; u < kChains; u++) v[u] = data[u * 32 + threadIdx.x % 32];
#pragma unroll 1
  for (int k = 0; k < steps; k++)
#pragma unroll
    for (int u = 0; u < 64; u++) v[u % kChains] = op(v[u % kChains], v[(u + 3) % kChains]);
  for (int u = 1; u < kChains; u++) v[0] += v[u];
  data[256 + thread_index()] = v[0];
}

#define PIPE(name, T, expression)                                                \
  KERNEL name##_rate(T* data, int steps) {                                       \
    T c = data[255];                                                             \
    repeat<8>(data, steps, [c](T v, T other) -> T { return expression; });       \
  }                                                                              \
  KERNEL name##_chain(T* data, int steps) {                                      \
    T c = data[255];                                                             \
    repeat<1>(data, steps, [c](T v, T other) -> T { return expression; });       \
  }

__device__ float exp2_approx(float v) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(v));
  return v;
}

PIPE(ffma, float, fmaf(v, c, 0.25f))
PIPE(alu, unsigned, __funnelshift_l(v, other, c))
PIPE(imad, unsigned, v * other + c)
PIPE(fp64, double, fma(v, c, 0.25))
PIPE(mufu, float, exp2_approx(-v))
PIPE(f2i, float, __int_as_float(__float2int_rn(v)))
PIPE(i2f, int, __float_as_int(__int2float_rn(v)))
PIPE(f2half, float, __uint_as_float(__builtin_bit_cast(unsigned, __half2_raw(__floats2half2_rn(v, other)))))
// Two conversions a call.
PIPE(f2double, float, __double2float_rz(__longlong_as_double(__double_as_longlong(v) | 1)))
PIPE(half2, half2, __hfma2(v, c, c))
PIPE(shuffle, float, __shfl_xor_sync(0xffffffff, v, 1))

KERNEL shared_chain(unsigned* data, int steps) {
  __shared__ unsigned next[32];
  next[threadIdx.x] = data[threadIdx.x] + threadIdx.x * 4;
  __syncthreads();
  repeat<1>(data, steps, [&](unsigned v, unsigned) { return *(unsigned*)((char*)next + v); });
}

KERNEL barriers(int steps) {
#pragma unroll 1
  for (int k = 0; k < steps; k++)
#pragma unroll
    for (int u = 0; u < 64; u++) __syncthreads();
}

#define MMA(shape_and_types)                                                                                   \
  asm("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"             \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                                         \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))

template <int kChains, bool kHalf> __device__ void multiply(const uint4* in, float* out, int steps) {
  uint4 a = in[threadIdx.x % 32], b = in[32 + threadIdx.x % 32];
  float sums[kChains][4], total = 0;
  for (int u = 0; u < kChains * 4; u++) sums[u / 4][u % 4] = u;
#pragma unroll 1
  for (int k = 0; k < steps; k++)
#pragma unroll
    for (int u = 0; u < 64; u++) {
      float* d = sums[u % kChains];
      if (kHalf) MMA("m16n8k16.row.col.f32.f16.f16.f32");
      else MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
    }
  for (int u = 0; u < kChains * 4; u++) total += sums[u / 4][u % 4];
  out[thread_index()] = total;
}

KERNEL mma_f16_rate(const uint4* in, float* out, int steps) { multiply<4, true>(in, out, steps); }
KERNEL mma_f16_chain(const uint4* in, float* out, int steps) { multiply<1, true>(in, out, steps); }
KERNEL mma_tf32_rate(const uint4* in, float* out, int steps) { multiply<4, false>(in, out, steps); }
KERNEL mma_tf32_chain(const uint4* in, float* out, int steps) { multiply<1, false>(in, out, steps); }
