// Heat in a plate: a stencil, and a copy back. Fused, it is one launch a step, between two buffers.
// usage: heat [POINTS_A_SIDE [STEPS]]
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void diffuse(const float *u, float *fresh, int n, float rate) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i < 1 || i >= n - 1 || j < 1 || j >= n - 1) return;
  int p = j * n + i;
  fresh[p] = u[p] + rate * (u[p - 1] + u[p + 1] + u[p - n] + u[p + n] - 4 * u[p]);
}

__global__ void copy_back(float *u, const float *fresh, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= 1 && i < n - 1 && j >= 1 && j < n - 1) u[j * n + i] = fresh[j * n + i];
}

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : 8192, steps = argc > 2 ? atoi(argv[2]) : 500;
  std::vector<float> host((size_t)n * n);
  for (size_t p = 0; p < host.size(); p++) host[p] = p % 101;
  size_t bytes = host.size() * sizeof(float);
  float *u, *fresh;
  cudaMalloc(&u, bytes);
  cudaMalloc(&fresh, bytes);
  cudaMemcpy(u, host.data(), bytes, cudaMemcpyHostToDevice);

  dim3 block(32, 8), grid((n + 31) / 32, (n + 7) / 8);
  auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < steps; step++) {
    diffuse<<<grid, block>>>(u, fresh, n, 0.125f);
    copy_back<<<grid, block>>>(u, fresh, n);
  }
  cudaDeviceSynchronize();
  std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

  cudaMemcpy(host.data(), u, bytes, cudaMemcpyDeviceToHost);
  double checksum = 0;
  for (size_t p = 0; p < host.size(); p++) checksum += host[p] * (1 + p % 7);
  printf("kernel seconds: %g\nchecksum: %.17g\n", seconds.count(), checksum);
  return cudaGetLastError() != cudaSuccess;
}
