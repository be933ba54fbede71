// Everyday kernels, to check modelled time against. Built with -DBAD, some get one mistake each.
// Their launches are in perfgate.toml.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#ifdef BAD
constexpr bool kBad = true;
#else
constexpr bool kBad = false;
#endif

#define KERNEL extern "C" __global__ void

constexpr unsigned kAllLanes = 0xffffffff;

struct Sum { __device__ float operator()(float a, float b) const { return a + b; } };
struct Max { __device__ float operator()(float a, float b) const { return fmaxf(a, b); } };

template <class Op> __device__ float warp_reduce(float v, Op op) {
  for (int offset = 16; offset > 0; offset /= 2) v = op(v, __shfl_xor_sync(kAllLanes, v, offset));
  return v;
}

// Every thread gets the result.
template <class Op> __device__ float block_reduce(float v, Op op, float identity) {
  __shared__ float partial[32];
  int lane = threadIdx.x % 32;
  v = warp_reduce(v, op);
  __syncthreads();
  if (lane == 0) partial[threadIdx.x / 32] = v;
  __syncthreads();
  return warp_reduce(lane < blockDim.x / 32 ? partial[lane] : identity, op);
}

KERNEL softmax(const float* __restrict__ in, float* __restrict__ out, int cols) {
  const float* x = in + (size_t)blockIdx.x * cols;
  float* y = out + (size_t)blockIdx.x * cols;
  float top = -INFINITY, sum = 0;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) top = fmaxf(top, x[c]);
  top = block_reduce(top, Max(), -INFINITY);
  for (int c = threadIdx.x; c < cols; c += blockDim.x) sum += expf(x[c] - top);
  sum = block_reduce(sum, Sum(), 0);
  for (int c = threadIdx.x; c < cols; c += blockDim.x) y[c] = expf(x[c] - top) / sum;
}

__device__ float serial_block_sum(float v) {
  __shared__ float partial[1024], total;
  partial[threadIdx.x] = v;
  __syncthreads();
  if (threadIdx.x == 0) {
    float sum = 0;
    for (int t = 0; t < blockDim.x; t++) sum += partial[t];
    total = sum;
  }
  __syncthreads();
  return total;
}

// BAD: one thread adds the partial sums while the block waits.
KERNEL layer_norm(const float* in, const float* gamma, const float* beta, float* out, int cols) {
  const float* x = in + (size_t)blockIdx.x * cols;
  auto total = [](float v) { return kBad ? serial_block_sum(v) : block_reduce(v, Sum(), 0); };
  float sum = 0, squares = 0;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) sum += x[c];
  float mean = total(sum) / cols;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) squares += (x[c] - mean) * (x[c] - mean);
  float scale = rsqrtf(total(squares) / cols + 1e-5f);
  for (int c = threadIdx.x; c < cols; c += blockDim.x)
    out[(size_t)blockIdx.x * cols + c] = (x[c] - mean) * scale * gamma[c] + beta[c];
}

KERNEL rms_norm(const __nv_bfloat162* __restrict__ in, const __nv_bfloat162* __restrict__ weight,
                __nv_bfloat162* __restrict__ out, int pairs) {
  size_t row = (size_t)blockIdx.x * pairs;
  float squares = 0;
  for (int c = threadIdx.x; c < pairs; c += blockDim.x) {
    float2 v = __bfloat1622float2(in[row + c]);
    squares += v.x * v.x + v.y * v.y;
  }
  float scale = rsqrtf(block_reduce(squares, Sum(), 0) / (2 * pairs) + 1e-6f);
  for (int c = threadIdx.x; c < pairs; c += blockDim.x) {
    float2 v = __bfloat1622float2(in[row + c]);
    out[row + c] = __hmul2(__floats2bfloat162_rn(v.x * scale, v.y * scale), weight[c]);
  }
}

// BAD: interleaved addressing, whose stride doubles each step.
KERNEL tree_reduce(const float* in, float* out, int n) {
  extern __shared__ float sums[];
  unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  sums[t] = i < n ? in[i] : 0;
  __syncthreads();
#ifdef BAD
  for (unsigned s = 1; s < blockDim.x; s *= 2) {
    if (2 * s * t < blockDim.x) sums[2 * s * t] += sums[2 * s * t + s];
    __syncthreads();
  }
#else
  for (unsigned s = blockDim.x / 2; s > 0; s /= 2) {
    if (t < s) sums[t] += sums[t + s];
    __syncthreads();
  }
#endif
  if (t == 0) out[blockIdx.x] = sums[0];
}

// BAD: launched with 64 blocks.
KERNEL shuffle_reduce(const float* in, float* out, int n) {
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += in[i];
  sum = block_reduce(sum, Sum(), 0);
  if (threadIdx.x == 0) atomicAdd(out, sum);
}

__device__ int warp_scan(int v) {
  for (int offset = 1; offset < 32; offset *= 2) {
    int below = __shfl_up_sync(kAllLanes, v, offset);
    if (threadIdx.x % 32 >= offset) v += below;
  }
  return v;
}

KERNEL block_scan(const int* in, int* out, int* block_totals) {
  __shared__ int warp_totals[32];
  int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  int v = warp_scan(in[i]);
  if (lane == 31) warp_totals[warp] = v;
  __syncthreads();
  if (warp == 0) warp_totals[lane] = warp_scan(lane < blockDim.x / 32 ? warp_totals[lane] : 0);
  __syncthreads();
  if (warp > 0) v += warp_totals[warp - 1];
  out[i] = v;
  if (threadIdx.x == blockDim.x - 1) block_totals[blockIdx.x] = v;
}

// BAD: launched with shared memory for 16,384 bins, though it uses 256.
KERNEL histogram_shared(const unsigned char* in, unsigned* bins, int n) {
  extern __shared__ unsigned counts[];
  for (int b = threadIdx.x; b < 256; b += blockDim.x) counts[b] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&counts[in[i]], 1);
  __syncthreads();
  for (int b = threadIdx.x; b < 256; b += blockDim.x) atomicAdd(&bins[b], counts[b]);
}

KERNEL histogram_global(const int* keys, unsigned* bins, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(&bins[keys[i]], 1);
}

// BAD: rows and columns are swapped.
KERNEL stencil2d(const float* in, float* out, int n) {
  int across = blockIdx.x * blockDim.x + threadIdx.x, down = blockIdx.y * blockDim.y + threadIdx.y;
  int x = kBad ? down : across, y = kBad ? across : down;
  if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
  int i = y * n + x;
  out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

KERNEL stencil3d(const double* __restrict__ in, double* __restrict__ out, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= n - 1) return;
  int i = (z * n + y) * n + x;
  out[i] = 0.4 * in[i] + 0.1 * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n]);
}

__constant__ float kBlur[5][5] = {
    {1, 4, 6, 4, 1}, {4, 16, 24, 16, 4}, {6, 24, 36, 24, 6}, {4, 16, 24, 16, 4}, {1, 4, 6, 4, 1}};

KERNEL conv2d(const float* in, float* out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  float sum = 0;
  for (int dy = 0; dy < 5; dy++)
    for (int dx = 0; dx < 5; dx++) {
      int row = min(max(y + dy - 2, 0), height - 1), col = min(max(x + dx - 2, 0), width - 1);
      sum += kBlur[dy][dx] * in[row * width + col];
    }
  out[y * width + x] = sum / 256;
}

// BAD: each lane takes its own part of the row.
KERNEL gemv(const float* __restrict__ a, const float* __restrict__ x, float* __restrict__ y, int cols) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  float sum = 0;
  for (int k = 0; k < cols / 32; k++) {
    int c = kBad ? lane * (cols / 32) + k : k * 32 + lane;
    sum += a[(size_t)row * cols + c] * x[c];
  }
  sum = warp_reduce(sum, Sum());
  if (lane == 0) y[row] = sum;
}

KERNEL embedding(const long long* tokens, const float* table, float* out, int width) {
  const float* row = table + tokens[blockIdx.x] * width;
  for (int c = threadIdx.x; c < width; c += blockDim.x) out[(size_t)blockIdx.x * width + c] = row[c];
}

KERNEL spmv_ell(const int* columns, const float* values, const float* x, float* y, int rows, int width) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int k = 0; k < width; k++) sum += values[k * rows + row] * x[columns[k * rows + row]];
  y[row] = sum;
}

KERNEL copy_float4(const float4* in, float4* out, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) out[i] = in[i];
}

KERNEL naive_transpose(const float* in, float* out, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < n && y < n) out[x * n + y] = in[y * n + x];
}

// A block computes 128x128 and a thread 8x8. BAD: asking for three blocks per SM spills registers.
KERNEL __launch_bounds__(256, kBad ? 3 : 1) sgemm_tiled(const float* a, const float* b, float* c, int n, int depth) {
  __shared__ float as[8][128], bs[8][128];
  int t = threadIdx.x, row = t / 16 * 8, col = t % 16 * 8;
  a += blockIdx.y * 128 * depth;
  b += blockIdx.x * 128;
  c += blockIdx.y * 128 * n + blockIdx.x * 128;
  float sum[8][8] = {};
  for (int k0 = 0; k0 < depth; k0 += 8) {
    float4 v = *(const float4*)&a[t / 2 * depth + k0 + t % 2 * 4];
    as[t % 2 * 4][t / 2] = v.x;
    as[t % 2 * 4 + 1][t / 2] = v.y;
    as[t % 2 * 4 + 2][t / 2] = v.z;
    as[t % 2 * 4 + 3][t / 2] = v.w;
    for (int k = t / 128; k < 8; k += 2) bs[k][t % 128] = b[(k0 + k) * n + t % 128];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 8; k++)
      for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++) sum[i][j] += as[k][row + i] * bs[k][col + j];
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 8; j += 4)
      *(float4*)&c[(row + i) * n + col + j] = make_float4(sum[i][j], sum[i][j + 1], sum[i][j + 2], sum[i][j + 3]);
}

// A block computes 64x64 and a warp 32x32. BAD: the tiles lose their padding.
KERNEL wmma_gemm(const half* a, const half* b, float* c, int n, int depth) {
  using namespace nvcuda::wmma;
  constexpr int kPitch = kBad ? 64 : 72;
  __shared__ __align__(32) half as[64][kPitch], bs[64][kPitch];
  int row = threadIdx.x / 64 * 32, col = threadIdx.x / 32 % 2 * 32;
  fragment<accumulator, 16, 16, 16, float> sum[2][2];
  for (int i = 0; i < 4; i++) fill_fragment(sum[i / 2][i % 2], 0.0f);
  for (int k0 = 0; k0 < depth; k0 += 64) {
    for (int i = 0; i < 4; i++) {
      int r = i * 16 + threadIdx.x / 8, x = threadIdx.x % 8 * 8;
      *(int4*)&as[r][x] = *(const int4*)&a[(blockIdx.y * 64 + r) * depth + k0 + x];
      *(int4*)&bs[r][x] = *(const int4*)&b[(k0 + r) * n + blockIdx.x * 64 + x];
    }
    __syncthreads();
    for (int k = 0; k < 64; k += 16) {
      fragment<matrix_a, 16, 16, 16, half, row_major> left[2];
      fragment<matrix_b, 16, 16, 16, half, row_major> right[2];
      for (int i = 0; i < 2; i++) {
        load_matrix_sync(left[i], &as[row + i * 16][k], kPitch);
        load_matrix_sync(right[i], &bs[k][col + i * 16], kPitch);
      }
      for (int i = 0; i < 4; i++) mma_sync(sum[i / 2][i % 2], left[i / 2], right[i % 2], sum[i / 2][i % 2]);
    }
    __syncthreads();
  }
  c += (blockIdx.y * 64 + row) * n + blockIdx.x * 64 + col;
  for (int i = 0; i < 4; i++) store_matrix_sync(c + i / 2 * 16 * n + i % 2 * 16, sum[i / 2][i % 2], n, mem_row_major);
}

// BAD: the shared-memory tile is gone.
KERNEL nbody(const float4* targets, const float4* sources, float4* pulls, int count) {
  __shared__ float4 tile[256];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 me = targets[i], pull = {};
  for (int first = 0; first < count; first += 256) {
    if (!kBad) {
      __syncthreads();
      tile[threadIdx.x] = sources[first + threadIdx.x];
      __syncthreads();
    }
    for (int k = 0; k < 256; k++) {
      float4 other = kBad ? sources[first + k] : tile[k];
      float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
      float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 1e-4f);
      float strength = other.w * inverse * inverse * inverse;
      pull.x += dx * strength;
      pull.y += dy * strength;
      pull.z += dz * strength;
    }
  }
  pulls[i] = pull;
}

// BAD: a literal loses its `f`, which picks the double-precision erfc.
__device__ float normal_cdf(float x) { return kBad ? 0.5f * erfc(-0.70710678 * x) : 0.5f * erfcf(-0.70710678f * x); }

// The inputs lie in [-1, 1), and are scaled to plausible prices and terms.
KERNEL black_scholes(const float* spots, const float* strikes, const float* terms, float* calls, float* puts,
                     float rate, float volatility, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float spot = 100 + 30 * spots[i], strike = 100 + 30 * strikes[i], years = 1.25f + terms[i];
  float spread = volatility * sqrtf(years), discounted = strike * expf(-rate * years);
  float d1 = (logf(spot / strike) + (rate + 0.5f * volatility * volatility) * years) / spread;
  float call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
  calls[i] = call;
  puts[i] = call - spot + discounted;
}

// BAD: a warp's pixels are spread over the whole row, so they escape at different times.
KERNEL mandelbrot(int* out, int n, int limit) {
  int slot = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  int x = kBad ? slot % 32 * (n / 32) + slot / 32 : slot;
  float cr = -2.0f + 3.0f * x / n, ci = -1.5f + 3.0f * y / n, zr = 0, zi = 0;
  int steps = 0;
  for (; steps < limit && zr * zr + zi * zi < 4.0f; steps++) {
    float next = zr * zr - zi * zi + cr;
    zi = 2 * zr * zi + ci;
    zr = next;
  }
  out[y * n + slot] = steps;
}

// BAD: launched with 48 threads per block.
KERNEL hash_keys(const unsigned* keys, unsigned* out, unsigned buckets, int rounds, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  unsigned h = keys[i];
  for (int r = 0; r < rounds; r++) {
    h = (h ^ h >> 15) * 0x2c1b3c6d;
    h = h % (buckets + r) * 40503 + h / (buckets + r);
  }
  out[i] = h % buckets;
}

KERNEL bitonic_sort(const unsigned* in, unsigned* out) {
  __shared__ unsigned keys[1024];
  unsigned t = threadIdx.x;
  keys[t] = in[blockIdx.x * blockDim.x + t];
  __syncthreads();
  for (unsigned size = 2; size <= blockDim.x; size *= 2)
    for (unsigned stride = size / 2; stride > 0; stride /= 2) {
      unsigned other = t ^ stride;
      if (other > t) {
        unsigned low = keys[t], high = keys[other];
        if ((low > high) == ((t & size) == 0)) {
          keys[t] = high;
          keys[other] = low;
        }
      }
      __syncthreads();
    }
  out[blockIdx.x * blockDim.x + t] = keys[t];
}

// The bounds allow 32 registers for a state of 40, so it spills in both builds.
KERNEL __launch_bounds__(256, 8) lorenz96(const float* in, float* out, int steps, int n) {
  constexpr int kSize = 40;
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float x[kSize];
#pragma unroll
  for (int k = 0; k < kSize; k++) x[k] = in[k * n + i];
  for (int step = 0; step < steps; step++)
#pragma unroll
    for (int k = 0; k < kSize; k++)
      x[k] += 0.01f * ((x[(k + 1) % kSize] - x[(k + kSize - 2) % kSize]) * x[(k + kSize - 1) % kSize] - x[k] + 8);
#pragma unroll
  for (int k = 0; k < kSize; k++) out[k * n + i] = x[k];
}
