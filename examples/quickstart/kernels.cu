// Three kernels for the simulator. -DBAD plants one mistake in `transpose`.
#ifdef BAD
constexpr int kTileColumns = 32;
#else
// The spare column puts the elements of a tile's column in different banks.
constexpr int kTileColumns = 33;
#endif

__global__ void transpose(const float* in, float* out, int n) {
  __shared__ float tile[32][kTileColumns];
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * n + x];
  __syncthreads();
  x = blockIdx.y * 32 + threadIdx.x;
  y = blockIdx.x * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8) out[(y + j) * n + x] = tile[threadIdx.x][threadIdx.y + j];
}

__global__ void saxpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

// A warp sums a row.
__global__ void row_sums(const float* in, float* sums, int columns) {
  int row = blockIdx.x * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int column = threadIdx.x; column < columns; column += 32) sum += in[row * columns + column];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step);
  if (threadIdx.x == 0) sums[row] = sum;
}
