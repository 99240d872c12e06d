// The workloads with one thread a point. `real`, NX, NY and NZ are defined before this text; x is the fastest axis.

#define KERNEL extern "C" __global__ void
using In = const real *__restrict__;
using Out = real *__restrict__;

constexpr int ROW = NX, PLANE = NX * NY;

struct Point {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    int index = z * PLANE + y * ROW + x;

    __device__ bool inside(int margin) const {
        return x >= margin && x < NX - margin && y >= margin && y < NY - margin &&
               (NZ == 1 || (z >= margin && z < NZ - margin));
    }
};

__device__ inline real ring(const real *u, int d) {
    return u[-d * PLANE] + u[d * PLANE] + u[-d * ROW] + u[d * ROW] + u[-d] + u[d];
}

KERNEL jacobi(In a, Out b) {
    Point p;
    int i = p.index;
    if (p.inside(1)) b[i] = real(0.2) * (a[i] + a[i - 1] + a[i + 1] + a[i + ROW] + a[i - ROW]);
}

KERNEL heat(In a, Out b) {
    Point p;
    if (p.inside(1)) b[p.index] = real(0.25) * a[p.index] + real(0.125) * ring(a + p.index, 1);
}

KERNEL bioheat(In a, Out b, In centre, In west, In east, In south, In north, In below, In above, In source) {
    Point p;
    if (!p.inside(1)) return;
    int i = p.index;
    b[i] = source[i] + centre[i] * a[i] + west[i] * a[i - PLANE] + east[i] * a[i + PLANE] + south[i] * a[i - ROW] +
           north[i] * a[i + ROW] + below[i] * a[i - 1] + above[i] * a[i + 1];
}

KERNEL wave(In a, Out b, In courant2) {
    Point p;
    if (!p.inside(4)) return;
    const real *u = a + p.index;
    real laplacian = real(3 * (-205.0 / 72)) * u[0] + real(8.0 / 5) * ring(u, 1) + real(-1.0 / 5) * ring(u, 2) +
                     real(8.0 / 315) * ring(u, 3) + real(-1.0 / 560) * ring(u, 4);
    b[p.index] = 2 * u[0] - b[p.index] + courant2[p.index] * laplacian;
}

template <int R> __device__ inline void box(const real *a, real *b) {
    constexpr int SIDE = 2 * R + 1, COUNT = SIDE * SIDE * SIDE;
    Point p;
    if (!p.inside(R)) return;
    real sum = 0;
#pragma unroll
    for (int n = 0; n < COUNT; n++) {
        int offset = (n / (SIDE * SIDE) - R) * PLANE + (n / SIDE % SIDE - R) * ROW + n % SIDE - R;
        sum += real((2.0 * n + 1) / (COUNT * COUNT)) * a[p.index + offset];
    }
    b[p.index] = sum;
}

KERNEL box27(In a, Out b) { box<1>(a, b); }

KERNEL box125(In a, Out b) { box<2>(a, b); }

KERNEL fdtd_electric(Out ex, Out ey, In hz, In source) {
    Point p;
    if (!p.inside(0)) return;
    int i = p.index;
    ey[i] = p.y == 0 ? source[0] : ey[i] - real(0.5) * (hz[i] - hz[i - ROW]);
    if (p.x > 0) ex[i] -= real(0.5) * (hz[i] - hz[i - 1]);
}

KERNEL fdtd_magnetic(In ex, In ey, Out hz, In) {
    Point p;
    int i = p.index;
    if (p.x < NX - 1 && p.y < NY - 1) hz[i] -= real(0.7) * (ex[i + 1] - ex[i] + ey[i + ROW] - ey[i]);
}

// The field of hdiff has two more points on each side along y and z.
constexpr int PADDED_PLANE = NX * (NY + 4);

__device__ inline real horizontal_laplacian(const real *u) {
    return 4 * u[0] - (u[PADDED_PLANE] + u[-PADDED_PLANE] + u[ROW] + u[-ROW]);
}

__device__ inline real limited_flux(const real *u, int stride) {
    real flux = horizontal_laplacian(u + stride) - horizontal_laplacian(u);
    return flux * (u[stride] - u[0]) > 0 ? 0 : flux;
}

KERNEL hdiff(In field, Out out, In coefficient) {
    Point p;
    if (!p.inside(0)) return;
    const real *u = field + (p.z + 2) * PADDED_PLANE + (p.y + 2) * ROW + p.x;
    real divergence = limited_flux(u, PADDED_PLANE) - limited_flux(u - PADDED_PLANE, PADDED_PLANE) +
                      limited_flux(u, ROW) - limited_flux(u - ROW, ROW);
    out[p.index] = u[0] - coefficient[p.index] * divergence;
}
