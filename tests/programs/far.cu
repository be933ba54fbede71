// The second part of runtime.cu. Its text has the same private name in the PTX as that file's.
#include <cstdio>

__device__ int far_total;

__device__ int far_twice(int x) {
  printf("far %d\n", x);
  return 2 * x;
}
