#include <sched.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#if defined __x86_64__
#define HOTLOOP_PLAIN_MODE 0x1f80
#else
#define HOTLOOP_PLAIN_MODE 0
#endif

static inline long long hotloop_plain_float_mode(void) {
  long long before = hotloop_float_mode();
  hotloop_set_float_mode(HOTLOOP_PLAIN_MODE);
  return before;
}

/* Any one worker can do all the work, so it does no harm if fewer start. */
#ifdef _OPENMP
#include <omp.h>
#define HOTLOOP_PRAGMA(text) _Pragma(#text)
#define HOTLOOP_ON_THREADS(workers, call) do { \
  int team = (int)(workers); \
  if (team > 1) { \
    HOTLOOP_PRAGMA(omp parallel num_threads(team)) \
    { \
      long long worker = omp_get_thread_num(), mode = hotloop_plain_float_mode(); \
      call; \
      hotloop_set_float_mode(mode); \
    } \
  } else { \
    long long worker = 0; \
    call; \
  } \
} while (0)
#define hotloop_threads() (omp_get_active_level() < omp_get_max_active_levels() ? omp_get_max_threads() : 1)
#else
#define HOTLOOP_ON_THREADS(workers, call) do { long long worker = 0; call; } while (0)
#define hotloop_threads() 1
#endif
#define hotloop_interrupted() 0

/* A long wait gives way, in case the thread waited for has no core. */
static __attribute__((noinline)) void hotloop_wait(long long *counter, long long value) {
  for (long long turn = 0; __atomic_load_n(counter, __ATOMIC_ACQUIRE) < value; turn++) {
    if (turn > 500) sched_yield();
#if defined __x86_64__
    __builtin_ia32_pause();
#endif
  }
}

/* Clearing new pages costs as much as two sweeps if they are huge, and several times that if not. */
static inline void *hotloop_take(long long bytes) {
  char *memory = (char *)malloc(bytes);
#ifdef MADV_HUGEPAGE
  if (memory && bytes >= 4 << 20) madvise(memory + (-(size_t)memory & 4095), bytes - 4096, MADV_HUGEPAGE);
#endif
  return memory;
}
#define hotloop_give_back free
#define hotloop_move __builtin_memcpy
