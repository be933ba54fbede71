// A program as nvcc would make it, for tests that have no nvcc. Its fatbin is listing.txt, as cuobjdump prints it.
//
// Each argument is a step on one array of floats:
//   size=N        allocates the array
//   add=N         launches the kernel N times, which adds one to each element
//   until=N       launches it until the first element has reached N
//   check=N       exits with 1 unless the last element is N
//   sync, gemm    synchronises; or has cuBLAS put the square of the first element in the last
//   texture       calls a function that the simulator lacks
//   say=TEXT      prints the text
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { unsigned x, y, z; } dim3;
void** __cudaRegisterFatBinary(void*);
void __cudaRegisterFunction(void**, void*, char*, char*, int, void*, void*, void*, void*, void*);
int cudaMalloc(void*, size_t), cudaMemcpy(void*, void*, size_t, int), cudaDeviceSynchronize(void);
int cudaLaunchKernel(void*, dim3, dim3, void**, size_t, void*), cudaCreateTextureObject(void), cublasCreate_v2(void*);
int cublasSgemm_v2(void*, int, int, int, int, int, float*, float*, int, float*, int, float*, float*, int);

__asm__(".section .nv_fatbin, \"a\"\nfatbin: .incbin \"listing.txt\"\n.text");
extern char fatbin[] __attribute__((visibility("hidden")));
static struct { int magic, version; void *data, *parts; } wrapper = {0x466243b1, 1, fatbin, 0};
static float* values;
static int size;

static void add(void) {
  void* arguments[] = {&values};
  cudaLaunchKernel(add, (dim3){(size + 255) / 256, 1, 1}, (dim3){256, 1, 1}, arguments, 0, 0);
}

static float at(int index) {
  float value;
  cudaMemcpy(&value, values + index, 4, 2);
  return value;
}

int main(int argc, char** argv) {
  __cudaRegisterFunction(__cudaRegisterFatBinary(&wrapper), add, "add", "add", -1, 0, 0, 0, 0, 0);
  for (char** step = argv + 1; *step; step++) {
    char* text = strchr(*step, '=') ? strchr(*step, '=') + 1 : "";
    int number = atoi(text);
    float one = 1, zero = 0;
    void* handle;
    if (!strncmp(*step, "size", 4)) cudaMalloc(&values, 4 * (size_t)(size = number));
    if (!strncmp(*step, "add", 3)) while (number--) add();
    if (!strncmp(*step, "until", 5)) for (float before = -1; at(0) < number && at(0) > before; add()) before = at(0);
    if (!strncmp(*step, "check", 5) && at(size - 1) != number) return puts("wrong"), 1;
    if (!strncmp(*step, "say", 3)) puts(text);
    if (!strcmp(*step, "sync")) cudaDeviceSynchronize();
    if (!strcmp(*step, "texture")) cudaCreateTextureObject();
    if (!strcmp(*step, "gemm") && !cublasCreate_v2(&handle))
      cublasSgemm_v2(handle, 0, 0, 1, 1, 1, &one, values, 1, values, 1, &zero, values + size - 1, 1);
  }
}
