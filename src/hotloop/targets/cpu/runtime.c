/* What CPU kernels need and the IR cannot say: a thread pool, and the way in from Python. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

typedef long long idx;
typedef union { void *pointer; double real; idx integer; } word;

/* From Python's stable ABI, declared here so that users need no Python headers. */
void *PyList_GetItem(void *, long), *PyEval_SaveThread(void), *PyErr_Occurred(void), PyEval_RestoreThread(void *);
double PyFloat_AsDouble(void *);
unsigned long long PyLong_AsUnsignedLongLongMask(void *);
int PyErr_CheckSignals(void);

#define READ(x) __atomic_load_n(&(x), __ATOMIC_SEQ_CST)
#define WRITE(x, value) __atomic_store_n(&(x), value, __ATOMIC_SEQ_CST)
#define ADD(x, value) __atomic_add_fetch(&(x), value, __ATOMIC_SEQ_CST)

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* One turn of a busy wait. A long wait gives way, in case the thread waited for has no core. */
static void relax(idx turn) {
  if (turn > 500) sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

void hotloop_wait(idx *counter, idx value) {
  for (idx turn = 0; __atomic_load_n(counter, __ATOMIC_ACQUIRE) < value; turn++) relax(turn);
}

static struct pool {
  pthread_mutex_t owner, lock;
  pthread_cond_t wake;
  void (*work)(void *, idx);
  void *closure;
  idx threads, sleepers, seats, busy;
} pool;

/* Also runs in the child of a fork, which has none of the threads. */
static void empty_pool(void) {
  pool = (struct pool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

__attribute__((constructor)) static void start(void) {
  empty_pool();
  pthread_atfork(0, 0, empty_pool);
}

static void *serve(void *unused) {
  for (;;) {
    /* Launches often follow each other closely, so stay awake for a moment. */
    double bedtime = seconds() + 200e-6;
    for (idx turn = 0; READ(pool.seats) <= 0 && seconds() < bedtime; turn++) relax(turn);
    if (READ(pool.seats) <= 0) {
      pthread_mutex_lock(&pool.lock);
      ADD(pool.sleepers, 1);
      while (READ(pool.seats) <= 0) pthread_cond_wait(&pool.wake, &pool.lock);
      ADD(pool.sleepers, -1);
      pthread_mutex_unlock(&pool.lock);
    }
    ADD(pool.busy, 1);
    idx seat = READ(pool.seats);
    if (seat > 0 && __atomic_compare_exchange_n(&pool.seats, &seat, seat - 1, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
      pool.work(pool.closure, seat);
    ADD(pool.busy, -1);
  }
  return unused;
}

static void grow_pool(idx threads) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (pthread_t thread; pool.threads < threads && !pthread_create(&thread, 0, serve, 0); pool.threads++)
    pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, 0);
}

/* The caller is worker 0, and works alone while another Python thread has the pool. */
void hotloop_parallel(void (*work)(void *, idx), void *closure, idx workers) {
  if (workers <= 1 || pthread_mutex_trylock(&pool.owner)) {
    work(closure, 0);
    return;
  }
  if (pool.threads < workers - 1) grow_pool(workers - 1);
  pool.work = work;
  pool.closure = closure;
  WRITE(pool.seats, workers - 1);
  if (READ(pool.sleepers)) {
    pthread_mutex_lock(&pool.lock);
    pthread_cond_broadcast(&pool.wake);
    pthread_mutex_unlock(&pool.lock);
  }
  work(closure, 0);
  WRITE(pool.seats, 0);
  for (idx turn = 0; READ(pool.busy); turn++) relax(turn);
  pthread_mutex_unlock(&pool.owner);
}

struct caller { void *python; double next_check; _Bool stopped; };
static __thread struct caller *caller;

/* Lets Python run its signal handlers now and then. One that raises stops the kernel. */
_Bool hotloop_interrupted(void) {
  struct caller *self = caller;
  double now = seconds();
  if (!self->next_check) self->next_check = now + 0.05;
  if (!self->stopped && now > self->next_check) {
    PyEval_RestoreThread(self->python);
    self->stopped = PyErr_CheckSignals() != 0;
    self->python = PyEval_SaveThread();
    self->next_check = now + 0.05;
  }
  return self->stopped;
}

/* Unpacks a list of arrays ('p'), floats ('f') and integers ('i'), and runs a kernel on them without the GIL. */
idx hotloop_call(idx (*kernel)(word *), const char *kinds, void *values) {
  word words[__builtin_strlen(kinds) + 1];
  for (long i = 0; kinds[i]; i++) {
    void *value = PyList_GetItem(values, i);
    if (kinds[i] == 'p') words[i].pointer = *(void **)((char *)value + OBJECT_HEADER);
    if (kinds[i] == 'f') words[i].real = PyFloat_AsDouble(value);
    if (kinds[i] == 'i') words[i].integer = PyLong_AsUnsignedLongLongMask(value);
  }
  if (PyErr_Occurred()) return 0;
  struct caller self = {PyEval_SaveThread()}, *outer = caller;
  caller = &self;
  idx status = kernel(words);
  caller = outer;
  PyEval_RestoreThread(self.python);
  return status;
}
