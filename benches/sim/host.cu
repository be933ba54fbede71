// Prints the host's figures in crates/cudart/src/server/timeline.rs: `nvcc -O3 -arch=native host.cu && ./a.out`.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

__global__ void empty() {}

// Keeps the device busy, so that what follows is all queued before it starts.
__global__ void hold() {
  for (long long start = clock64(); clock64() - start < 10000000;) {}
}

template <class F> double median(F sample) {
  std::vector<double> all(21);
  for (double& one : all) one = sample(), cudaDeviceSynchronize();
  std::sort(all.begin(), all.end());
  return all[all.size() / 2];
}

template <class F> double host_ns(F call, int calls = 100) {
  return median([&] {
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; i++) call();
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / calls;
  });
}

template <class F> double device_ns(int calls, F call) {
  cudaEvent_t start, end;
  cudaEventCreate(&start), cudaEventCreate(&end);
  return median([&] {
    hold<<<1, 1>>>();
    cudaEventRecord(start);
    for (int i = 0; i < calls; i++) call();
    float ms;
    cudaEventRecord(end), cudaEventSynchronize(end), cudaEventElapsedTime(&ms, start, end);
    return ms * 1e6 / calls;
  });
}

int main() {
  const size_t bytes = 64 << 20;
  std::vector<char> pageable(bytes, 1);
  char *pinned, *device;
  cudaMallocHost(&pinned, bytes), cudaMalloc(&device, bytes);
  auto launch = [] { empty<<<1, 1>>>(); };
  printf("a launch on the host: %.0f ns\n", host_ns(launch));
  printf("a launch and a sync: %.0f ns\n", host_ns([&] { launch(), cudaDeviceSynchronize(); }));
  printf("a queued empty kernel, with its gap: %.0f ns\n", device_ns(100, launch));
  printf("a queued copy of 4 bytes: %.0f ns\n", device_ns(100, [&] { cudaMemcpyAsync(pinned, device, 4, cudaMemcpyDefault); }));
  for (char* host : {pinned, pageable.data()}) {
    double up = device_ns(1, [&] { cudaMemcpyAsync(device, host, bytes, cudaMemcpyDefault); });
    double down = device_ns(1, [&] { cudaMemcpyAsync(host, device, bytes, cudaMemcpyDefault); });
    printf("%s: %.1f bytes a ns to the device, %.1f from it\n", host == pinned ? "pinned" : "pageable", bytes / up, bytes / down);
  }
  // The driver serves small allocations from a block that it keeps while one of them lives.
  char *kept, *own;
  cudaMalloc(&kept, 256), cudaMallocHost(&kept, 256);
  for (size_t size : {4 << 10, 512 << 10, 4 << 20, 32 << 20}) {
    double on_device = host_ns([&] { cudaMalloc(&own, size), cudaFree(own); }, 5);
    double on_host = host_ns([&] { cudaMallocHost(&own, size), cudaFreeHost(own); }, 5);
    printf("allocating and freeing %zu bytes: %.0f ns on the device, %.0f ns pinned\n", size, on_device, on_host);
  }
  return cudaGetLastError();
}
