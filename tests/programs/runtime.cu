// Checks what the CUDA runtime does, on a device or under the simulator. It is linked with far.cu, using `-rdc=true`.
#include <cooperative_groups.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cub/device/device_scan.cuh>
#include <numeric>
#include <thread>
#include <vector>

#define EXPECT(condition) \
  if (!(condition)) printf("wrong at line %d: %s\n", __LINE__, #condition), exit(1)
#define OK(call) EXPECT((call) == cudaSuccess)
#define FAILS(call, code) \
  call;                   \
  EXPECT(cudaPeekAtLastError() == code && cudaGetLastError() == code && cudaGetLastError() == cudaSuccess)

namespace cg = cooperative_groups;
extern __device__ int far_total;
__device__ int far_twice(int);
__device__ int table[4] = {1, 2, 3, 4};
__device__ int never_used;
__constant__ int factor = 3;
__managed__ int shared_count = 7;
__device__ int negated(int x) { return -x; }
__device__ int (*chosen)(int) = negated;

__global__ void add(int* values, int n, int step) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) values[i] += step;
}
__global__ void use_symbols(int* out) {
  out[0] = factor * table[2] + far_twice(shared_count++);
  far_total = 11;
}
__global__ void apply(int* out, int (*function)(int)) { *out = function(*out); }
__global__ void follow(int** pointers) { *pointers[threadIdx.x] += 5; }
__global__ void greet() { printf("%s %5.2f|%-4d|%llx|%c%%\n", "device", 1.5, -7, 1ull << 40, 'z'); }
__global__ void stage(int* out) {
  extern __shared__ int staged[];
  staged[20000] = 9;
  __syncthreads();
  *out = staged[20000];
}
__global__ void rotate(int* values) {
  for (int round = 0; round < 3; round++) {
    int next = values[(blockIdx.x + 1) % gridDim.x];
    cg::this_grid().sync();
    if (threadIdx.x == 0) values[blockIdx.x] = next;
    cg::this_grid().sync();
  }
}
__global__ void drain(unsigned* head, int* done, unsigned jobs) {
  __shared__ unsigned job;
  for (;;) {
    __syncthreads();
    if (threadIdx.x == 0) job = atomicAdd(head, 1);
    __syncthreads();
    if (job >= jobs) return;
    done[job * blockDim.x + threadIdx.x] = job;
  }
}
__global__ void __cluster_dims__(2, 1, 1) ranks(int* out) { out[blockIdx.x] = cg::this_cluster().block_rank(); }

int* device_ints(int n) {
  int* values;
  OK(cudaMalloc(&values, 4 * n));
  OK(cudaMemset(values, 0, 4 * n));
  return values;
}

int at(const int* values, int index = 0) {
  int value;
  OK(cudaMemcpy(&value, values + index, 4, cudaMemcpyDefault));
  return value;
}

void memory() {
  int *managed, *pinned, *values = device_ints(64), **pointers;
  OK(cudaMallocManaged(&managed, 256));
  OK(cudaMallocHost(&pinned, 256));
  std::vector<int> own(65, 30);
  OK(cudaHostRegister(own.data() + 1, 256, cudaHostRegisterMapped));
  for (int round = 1; round <= 3; round++) {
    managed[63] = 10 * round, pinned[63] = 20;
    for (int* each : {managed, pinned, own.data() + 1}) add<<<2, 32>>>(each, 64, 1);
    OK(cudaDeviceSynchronize());
    EXPECT(managed[63] == 10 * round + 1 && pinned[63] == 21 && own[64] == 30 + round && own[0] == 30);
  }
  OK(cudaHostUnregister(own.data() + 1));
  cudaPointerAttributes kind;
  OK(cudaPointerGetAttributes(&kind, values + 3));
  EXPECT(kind.type == cudaMemoryTypeDevice && kind.hostPointer == nullptr);
  OK(cudaPointerGetAttributes(&kind, own.data()));
  EXPECT(kind.type == cudaMemoryTypeUnregistered);

  int* targets[] = {values, values + 9};
  OK(cudaMalloc(&pointers, sizeof targets));
  OK(cudaMemcpy(pointers, targets, sizeof targets, cudaMemcpyHostToDevice));
  follow<<<1, 2>>>(pointers);
  OK(cudaFree(pointers));
  EXPECT(at(values, 9) == 5);

  cudaPitchedPtr box;
  char bytes[2][3][5] = {};
  OK(cudaMalloc3D(&box, make_cudaExtent(5, 4, 2)));
  OK(cudaMemset3D(box, 1, make_cudaExtent(5, 4, 2)));
  OK(cudaMemcpy2D(box.ptr, box.pitch, "abcd", 2, 2, 2, cudaMemcpyHostToDevice));
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = box, copy.dstPtr = make_cudaPitchedPtr(bytes, 5, 5, 3);
  copy.extent = make_cudaExtent(4, 3, 2), copy.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3D(&copy));
  EXPECT(bytes[0][1][1] == 'd' && bytes[1][2][3] == 1 && bytes[1][2][4] == 0);

  FAILS(cudaMemcpy(own.data(), values + 60, 256, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  FAILS(cudaMalloc(&values, 1ull << 44), cudaErrorMemoryAllocation);
  OK(cudaFree(managed));
  OK(cudaFreeHost(pinned));
}

void symbols() {
  int *out = device_ints(1), five = 5, total, (*function)(int);
  shared_count++;
  OK(cudaMemcpyToSymbol(table, &five, 4, 8));
  OK(cudaMemcpyToSymbol(never_used, &five, 4));
  use_symbols<<<1, 1>>>(out);
  OK(cudaMemcpyToSymbol(factor, &five, 4));
  EXPECT(at(out) == 3 * 5 + 16 && shared_count == 9);
  OK(cudaMemcpyFromSymbol(&total, far_total, 4));
  OK(cudaMemcpyFromSymbol(&function, chosen, sizeof function));
  apply<<<1, 1>>>(out, function);
  EXPECT(total == 11 && at(out) == -31);
  greet<<<1, 1>>>();
  OK(cudaDeviceSynchronize());
}

void launches() {
  int* values = device_ints(4096 * 64);
  stage<<<1, 1, 100000>>>(values);
  EXPECT(cudaGetLastError() != cudaSuccess);
  OK(cudaFuncSetAttribute(stage, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
  stage<<<1, 1, 100000>>>(values);
  int blocks, count;
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, stage, 64, 100000));
  EXPECT(at(values) == 9 && blocks == 2);
  add<<<1, 2000>>>(values, 1, 1);
  EXPECT(cudaGetLastError() != cudaSuccess);

  OK(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
  std::vector<int> numbers(2 * count);
  std::iota(numbers.begin(), numbers.end(), 0);
  OK(cudaMemcpy(values, numbers.data(), 8 * count, cudaMemcpyHostToDevice));
  void* arguments[] = {&values};
  OK(cudaLaunchCooperativeKernel((void*)rotate, 2 * count, 64, arguments));
  EXPECT(at(values) == 3 && at(values, 2 * count - 1) == 2);
  FAILS(cudaLaunchCooperativeKernel((void*)rotate, 100000, 64, arguments), cudaErrorCooperativeLaunchTooLarge);

  drain<<<count, 64>>>((unsigned*)device_ints(1), values, 4096);
  EXPECT(at(values, 4096 * 64 - 1) == 4095);
  ranks<<<4, 1>>>(values);
  EXPECT(at(values, 2) == 0 && at(values, 3) == 1);

  int n = 1 << 20, *ones = device_ints(n);
  size_t bytes = 0;
  add<<<n / 256, 256>>>(ones, n, 1);
  OK(cub::DeviceScan::InclusiveSum(nullptr, bytes, ones, ones, n));
  OK(cub::DeviceScan::InclusiveSum(device_ints(bytes), bytes, ones, ones, n));
  EXPECT(at(ones, n - 1) == n);
}

void streams() {
  int *values = device_ints(64), *seen, calls = 0;
  cudaStream_t main, side;
  cudaEvent_t start, fork, end;
  cudaGraph_t graph;
  cudaGraphExec_t instance;
  OK(cudaMallocHost(&seen, 4));
  OK(cudaStreamCreate(&main));
  OK(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
  for (auto* event : {&start, &fork, &end}) OK(cudaEventCreate(event));

  OK(cudaStreamBeginCapture(main, cudaStreamCaptureModeGlobal));
  add<<<1, 64, 0, main>>>(values, 64, 2);
  OK(cudaEventRecord(fork, main));
  OK(cudaStreamWaitEvent(side, fork));
  OK(cudaMemcpyAsync(seen, values, 4, cudaMemcpyDeviceToHost, side));
  OK(cudaLaunchHostFunc(side, [](void* calls) { ++*(int*)calls; }, &calls));
  OK(cudaEventRecord(fork, side));
  OK(cudaStreamWaitEvent(main, fork));
  OK(cudaStreamEndCapture(main, &graph));
  size_t nodes;
  OK(cudaGraphGetNodes(graph, nullptr, &nodes));
  OK(cudaGraphInstantiate(&instance, graph, 0));
  EXPECT(nodes == 3 && at(values) == 0);

  OK(cudaEventRecord(start, main));
  for (int round = 0; round < 4; round++) OK(cudaGraphLaunch(instance, main));
  OK(cudaEventRecord(end, main));
  OK(cudaEventSynchronize(end));
  float ms;
  OK(cudaEventElapsedTime(&ms, start, end));
  EXPECT(*seen == 8 && calls == 4 && ms > 0.004f);

  auto work = [](int* own) {
    for (int round = 0; round < 20; round++) add<<<1, 32, 0, cudaStreamPerThread>>>(own, 32, 1);
    OK(cudaStreamSynchronize(cudaStreamPerThread));
  };
  std::thread first(work, values), second(work, values + 32);
  first.join(), second.join();
  EXPECT(at(values) == 28 && at(values, 63) == 28);
}

__global__ void hold(int* out) {
  for (int round = 0; round < 20000; round++) *(volatile int*)out = round;
}

void overlap() {
  int* values = device_ints(64);
  cudaStream_t sides[2];
  cudaEvent_t start, end;
  for (auto& side : sides) OK(cudaStreamCreate(&side));
  for (auto* event : {&start, &end}) OK(cudaEventCreate(event));
  auto milliseconds = [&](auto work) {
    float ms;
    OK(cudaEventRecord(start));
    work();
    OK(cudaEventRecord(end));
    OK(cudaEventSynchronize(end));
    OK(cudaEventElapsedTime(&ms, start, end));
    return ms;
  };
  auto pair = [&](int second) {
    return milliseconds([&] { hold<<<1, 1, 0, sides[0]>>>(values), hold<<<1, 1, 0, sides[second]>>>(values + 32); });
  };
  float in_one_stream = pair(0);
  EXPECT(pair(1) < 0.75f * in_one_stream);

  hold<<<1, 1>>>(values);
  EXPECT(cudaStreamQuery(0) == cudaErrorNotReady && cudaGetLastError() == cudaSuccess);
  while (cudaStreamQuery(0) == cudaErrorNotReady) {}

  void* pinned;
  EXPECT(milliseconds([&] { cudaMallocHost(&pinned, 32 << 20); }) > 1);
}

void reset() {
  int value;
  OK(cudaDeviceReset());
  OK(cudaMemcpyFromSymbol(&value, table, 4, 8));
  EXPECT(value == 3);
}

int main() {
  int status;
  if (fork() == 0) {
    int* values = device_ints(1);
    add<<<1, 1>>>(values, 1, 6);
    _exit(at(values));
  }
  EXPECT(wait(&status) > 0 && WEXITSTATUS(status) == 6);
  cudaDeviceProp properties;
  OK(cudaGetDeviceProperties(&properties, 0));
  EXPECT(properties.major == 9 && properties.sharedMemPerBlockOptin == 232448 && properties.clusterLaunch);
  FAILS(cudaSetDevice(99), cudaErrorInvalidDevice);
  EXPECT(!strcmp(cudaGetErrorName(cudaErrorInvalidValue), "cudaErrorInvalidValue"));
  nvtxRangePushA("checks");
  memory(), symbols(), launches(), streams(), overlap(), reset();
  nvtxRangePop();
  puts("right");
}
