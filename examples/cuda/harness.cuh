// Launches kernels on fresh buffers. `PROGRAM [LAUNCHES]` launches each that many times.
#pragma once
#include <cuda_runtime.h>
#include <cstdio>
#include <cstdlib>
#include <vector>

#ifdef BAD
constexpr bool kBad = true;
#else
constexpr bool kBad = false;
#endif

inline void check(cudaError_t e) {
  if (e != cudaSuccess) { fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(e)); exit(1); }
}

// A device buffer of `count` elements, every byte 0x3c (0.0115 as a float, 1.059 as a half).
template <class T> struct Buffer { size_t count; };
using F = Buffer<float>;

struct Harness {
  int launches;
  std::vector<void*> live;
  Harness(int argc, char** argv) : launches(argc > 1 ? atoi(argv[1]) : 1) {}

  template <class T> T* bind(Buffer<T> b) {
    void* p; check(cudaMalloc(&p, b.count * sizeof(T))); check(cudaMemset(p, 0x3c, b.count * sizeof(T)));
    live.push_back(p); return (T*)p;
  }
  int bind(int v) { return v; }
  float bind(float v) { return v; }

  template <class K, class... A> void repeat(K k, dim3 g, dim3 b, int shared, A... a) {
    if (shared > 48 * 1024) check(cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, shared));
    for (int i = 0; i < launches; i++) k<<<g, b, shared>>>(a...);
    check(cudaGetLastError()); check(cudaDeviceSynchronize());
  }
  template <class K, class... A> void run(K k, dim3 g, dim3 b, int shared, A... a) {
    repeat(k, g, b, shared, bind(a)...);
    for (void* p : live) check(cudaFree(p));
    live.clear();
  }
};
