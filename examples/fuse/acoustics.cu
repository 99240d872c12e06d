// Sound on a staggered grid. Fused, the new velocities reach the pressure without a trip through memory.
// usage: acoustics [POINTS_A_SIDE [STEPS]]
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

struct Grid {
  int nx, ny;
};
__constant__ double courant;

#define COLUMN int(blockIdx.x * blockDim.x + threadIdx.x)
#define ROW int(blockIdx.y * blockDim.y + threadIdx.y)
#define AT(i, j) ((j) * g.nx + (i))

__global__ void push_x(double *vx, const double *pressure, Grid g) {
  int i = COLUMN, j = ROW;
  if (i > 0 && i < g.nx && j < g.ny) vx[AT(i, j)] -= courant * (pressure[AT(i, j)] - pressure[AT(i - 1, j)]);
}

__global__ void push_y(double *vy, const double *pressure, Grid g) {
  int i = COLUMN, j = ROW;
  if (i < g.nx && j > 0 && j < g.ny) vy[AT(i, j)] -= courant * (pressure[AT(i, j)] - pressure[AT(i, j - 1)]);
}

__global__ void compress(double *pressure, const double *vx, const double *vy, Grid g) {
  int i = COLUMN, j = ROW;
  if (i < g.nx - 1 && j < g.ny - 1)
    pressure[AT(i, j)] -= courant * (vx[AT(i + 1, j)] - vx[AT(i, j)] + vy[AT(i, j + 1)] - vy[AT(i, j)]);
}

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : 4096, steps = argc > 2 ? atoi(argv[2]) : 500;
  Grid g = {n, n + 3};
  std::vector<double> host((size_t)g.nx * g.ny);
  for (size_t p = 0; p < host.size(); p++) host[p] = p % 37;
  size_t bytes = host.size() * sizeof(double);
  double *pressure, *vx, *vy, half = 0.5;
  cudaMalloc(&pressure, bytes);
  cudaMalloc(&vx, bytes);
  cudaMalloc(&vy, bytes);
  cudaMemcpy(pressure, host.data(), bytes, cudaMemcpyHostToDevice);
  cudaMemset(vx, 0, bytes);
  cudaMemset(vy, 0, bytes);
  cudaMemcpyToSymbol(courant, &half, sizeof half);

  dim3 block(32, 8), grid((g.nx + 31) / 32, (g.ny + 7) / 8);
  auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < steps; step++) {
    push_x<<<grid, block>>>(vx, pressure, g);
    push_y<<<grid, block>>>(vy, pressure, g);
    compress<<<grid, block>>>(pressure, vx, vy, g);
  }
  cudaDeviceSynchronize();
  std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

  cudaMemcpy(host.data(), pressure, bytes, cudaMemcpyDeviceToHost);
  double checksum = 0;
  for (size_t p = 0; p < host.size(); p++) checksum += host[p] * (1 + p % 7);
  printf("kernel seconds: %g\nchecksum: %.17g\n", seconds.count(), checksum);
  return cudaGetLastError() != cudaSuccess;
}
