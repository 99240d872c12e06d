#include <cuda_runtime.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* nvcc never fuses these, whatever its flags. A multiply-add that may be fused is written as one. */
#ifdef __CUDA_ARCH__
#define hotloop_product64 __dmul_rn
#define hotloop_product32 __fmul_rn
#else
#define hotloop_product64(a, b) ((a) * (b))
#define hotloop_product32 hotloop_product64
#endif

#ifdef __CUDACC__
#pragma nv_diag_suppress 177, 186, 550 /* what is not used, and unsigned comparisons with 0 */
#define hotloop_allow_shared(kernel, bytes) \
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)
#else
#define hotloop_allow_shared(kernel, bytes)
#endif

#define hotloop_allocate(bytes) (double *)malloc(bytes)
#define hotloop_release free

/* A queue holds the first error, a stream for kernels, and one for copies. */
#define hotloop_kernels(queue) (cudaStream_t)queue[1]
#define hotloop_copies(queue) (cudaStream_t)queue[2]
#define hotloop_try(queue, call) (void)(queue[0] || (queue[0] = call))
#define hotloop_clear(queue, at, bytes) hotloop_try(queue, cudaMemsetAsync(at, 0, bytes, hotloop_kernels(queue)))
#define hotloop_copy(queue, target, source, bytes) \
  hotloop_try(queue, cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, hotloop_copies(queue)))
#define hotloop_finish_copies(queue) hotloop_try(queue, cudaStreamSynchronize(hotloop_copies(queue)))
#define hotloop_finish_kernels(queue) hotloop_try(queue, cudaStreamSynchronize(hotloop_kernels(queue)))
#define hotloop_release_on_device(queue, pointer) cudaFree(pointer)

static inline void hotloop_open(long long *queue) {
  queue[0] = 0;
  for (int place = 1; place <= 2; place++) {
    cudaStream_t stream = 0;
    hotloop_try(queue, cudaStreamCreate(&stream));
    queue[place] = (long long)stream;
  }
}

static inline void hotloop_close(long long *queue) {
  for (int place = 1; place <= 2; place++)
    if (queue[place]) cudaStreamDestroy((cudaStream_t)queue[place]);
}

static inline long long hotloop_units(long long *queue) {
  int device = 0, units = 1;
  hotloop_try(queue, cudaGetDevice(&device));
  hotloop_try(queue, cudaDeviceGetAttribute(&units, cudaDevAttrMultiProcessorCount, device));
  return units;
}

static inline double *hotloop_allocate_on_device(long long *queue, long long bytes) {
  void *memory = 0;
  hotloop_try(queue, cudaMalloc(&memory, bytes));
  if (queue[0] == cudaErrorMemoryAllocation) { /* the caller may try again with less */
    cudaGetLastError();
    queue[0] = 0;
    return 0;
  }
  return (double *)memory;
}
