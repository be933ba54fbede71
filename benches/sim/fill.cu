// Fills a buffer as a manifest's `random` does, so that the device and the simulator see the same data.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cstdint>

template <class T, class Make> __device__ void fill(T* out, uint64_t bytes, uint64_t seed, Make make) {
  for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < bytes / sizeof(T); i += gridDim.x * blockDim.x) {
    uint64_t z = (i + 1) * 0x9E3779B97F4A7C15 + seed * 0xD1B54A32D192ED03;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    out[i] = make(z ^ z >> 31);
  }
}

#define FILL(name, T, value)                                                                      \
  extern "C" __global__ void fill_##name(T* out, uint64_t bytes, uint64_t seed, uint64_t below) { \
    fill(out, bytes, seed, [below](uint64_t z) { return T(value); });                             \
  }

FILL(f32, float, (z >> 40) * 0x1p-23f - 1)
FILL(f64, double, (z >> 11) * 0x1p-52 - 1)
FILL(f16, __half, (z >> 56) / 128.0f - 1)
FILL(bf16, __nv_bfloat16, (z >> 56) / 128.0f - 1)
FILL(u8, uint8_t, below ? z % below : z)
FILL(u16, uint16_t, below ? z % below : z)
FILL(u32, uint32_t, below ? z % below : z)
FILL(i32, int32_t, below ? z % below : z)
FILL(u64, uint64_t, below ? z % below : z)
FILL(i64, int64_t, below ? z % below : z)
