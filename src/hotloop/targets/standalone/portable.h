/* The order and the rounding of every operation are meant. A multiply-add that may be fused is written as one. */
#if defined __FAST_MATH__ || __FINITE_MATH_ONLY__
#error "Add -fno-fast-math after the other flags. No pragma undoes all of -ffast-math."
#elif defined __clang__
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wignored-pragmas"
#pragma float_control(precise, on)
#pragma clang fp contract(off)
#elif defined __GNUC__
#pragma GCC optimize("no-unsafe-math-optimizations", "no-associative-math", "no-reciprocal-math")
#pragma GCC optimize("signed-zeros", "fp-contract=off", "no-math-errno", "no-trapping-math")
#pragma GCC optimize("tree-vectorize", "wrapv", "no-strict-aliasing")
#else
#error "This file needs the vector extensions of GCC or Clang."
#endif
#pragma GCC diagnostic ignored "-Wpsabi" /* no vector leaves this file */
#pragma GCC diagnostic ignored "-Wparentheses"

#include <fenv.h>
#include <stdlib.h>

#if !defined HOTLOOP_VECTOR_BYTES && defined __AVX512BW__
#define HOTLOOP_VECTOR_BYTES 64
#elif !defined HOTLOOP_VECTOR_BYTES
#define HOTLOOP_VECTOR_BYTES 32
#endif

/* For AVX2, GCC finds the blend instruction only in a loop. For Arm, GCC 12 compiles that loop wrongly. */
#if defined __AVX2__ && !defined __AVX512BW__ && !defined __clang__
#define HOTLOOP_BLENDS_BY_LANE 1
#else
#define HOTLOOP_BLENDS_BY_LANE 0
#endif

#if defined __FMA__ || defined __ARM_FEATURE_FMA || defined __FP_FAST_FMA || defined HOTLOOP_ALWAYS_FUSES
#define HOTLOOP_FUSES 1
#define HOTLOOP_FMA64 __builtin_fma
#define HOTLOOP_FMA32 __builtin_fmaf
#else /* a second rounding costs far less than the library's emulation */
#define HOTLOOP_FUSES 0
#define HOTLOOP_FMA64(a, b, c) ((a) * (b) + (c))
#define HOTLOOP_FMA32 HOTLOOP_FMA64
#endif

#define hotloop_allocate(bytes) (double *)malloc(bytes)
#define hotloop_release free
#define hotloop_claim(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
#define hotloop_hold_exceptions() fenv_t environment; feholdexcept(&environment)
#define hotloop_resume_exceptions() fesetenv(&environment)

#if defined __x86_64__
#define hotloop_float_mode __builtin_ia32_stmxcsr
#define hotloop_set_float_mode __builtin_ia32_ldmxcsr
#define HOTLOOP_FLUSHING 0x8040
#elif defined __aarch64__
#define hotloop_float_mode() __extension__({ long long now; __asm__ volatile("mrs %0, fpcr" : "=r"(now)); now; })
#define hotloop_set_float_mode(mode) __asm__ volatile("msr fpcr, %0" : : "r"((long long)(mode)) : "memory")
#define HOTLOOP_FLUSHING (1 << 24)
#else
#define hotloop_float_mode() 0
#define hotloop_set_float_mode(mode) (void)(mode)
#define HOTLOOP_FLUSHING 0
#endif

static inline long long hotloop_flush_subnormals(void) {
  long long before = hotloop_float_mode();
  hotloop_set_float_mode(before | HOTLOOP_FLUSHING);
  return before;
}
