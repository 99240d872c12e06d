// Counts the distinct bytes of device memory that each launch reads, and those that it writes. See cuda_on_cpu.py.
// The program is compiled for ThreadSanitizer, which makes it call the hooks below at every load and store.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

namespace {
enum { READ = 1, WRITTEN = 2 };
constexpr size_t CAPACITY = size_t(1) << 33, LINE = 256;
// Device memory is one range, so that a hook tells it from the rest by one comparison.
unsigned char *memory, *marks, *is_listed;
size_t *lines, listed, used, watched;  // `watched` is 0 between launches
size_t launches, all_read, all_written, copied;

void* reserve(size_t bytes) {
  void* start = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) perror("cuda_on_cpu: cannot reserve device memory"), exit(70);
  return start;
}
inline void touch(const void* address, size_t bytes, int how) {
  size_t first = uintptr_t(address) - uintptr_t(memory);
  if (first >= watched || !bytes) return;
  for (size_t n = 0; n < bytes; n++) marks[first + n] |= how;
  for (size_t line = first / LINE; line <= (first + bytes - 1) / LINE; line++)
    if (!is_listed[line]) is_listed[line] = 1, lines[listed++] = line;
}
bool is_device(const void* address) { return uintptr_t(address) - uintptr_t(memory) < used; }

__attribute__((destructor)) void report() {
  fprintf(stderr, "traffic: %zu bytes in %zu launches (%zu read, %zu written, %zu by copies and fills)\n",
          all_read + all_written + copied, launches, all_read, all_written, copied);
}
}  // namespace

namespace coc::traffic {
void* allocate(size_t bytes) {
  if (!memory) {
    memory = (unsigned char*)reserve(CAPACITY), marks = (unsigned char*)reserve(CAPACITY);
    is_listed = (unsigned char*)reserve(CAPACITY / LINE), lines = (size_t*)reserve(CAPACITY / LINE * sizeof *lines);
    used = LINE;
  }
  if (bytes > CAPACITY || used + bytes + 2 * LINE > CAPACITY) return nullptr;
  void* start = memory + used;
  used += (bytes / LINE + 2) * LINE;
  return start;
}
void begin_launch() { watched = used; }
void end_launch() {
  size_t read = 0, written = 0;
  for (watched = 0; listed; is_listed[lines[listed]] = 0) {
    unsigned char* line = marks + lines[--listed] * LINE;
    for (size_t n = 0; n < LINE; n++) read += line[n] & READ, written += line[n] / WRITTEN, line[n] = 0;
  }
  launches++, all_read += read, all_written += written;
  if (getenv("EACH_LAUNCH")) fprintf(stderr, "launch %zu: %zu read, %zu written\n", launches, read, written);
}
void copy(const void* to, const void* from, size_t bytes) {
  if (is_device(to) && is_device(from)) copied += 2 * bytes;
}
void fill(const void* to, size_t bytes) {
  if (is_device(to)) copied += bytes;
}
}  // namespace coc::traffic

extern "C" {
#define ACCESSES(n) \
  void __tsan_read##n(void* p) { touch(p, n, READ); } \
  void __tsan_write##n(void* p) { touch(p, n, WRITTEN); }
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
void __tsan_read_range(void* p, size_t n) { touch(p, n, READ); }
void __tsan_write_range(void* p, size_t n) { touch(p, n, WRITTEN); }
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void*, void*) {}

// The host's C++ library uses these for static variables and reference counts.
#define ATOMICS(n) \
  uint##n##_t __tsan_atomic##n##_load(uint##n##_t* p, int) { return __atomic_load_n(p, __ATOMIC_SEQ_CST); } \
  void __tsan_atomic##n##_store(uint##n##_t* p, uint##n##_t v, int) { __atomic_store_n(p, v, __ATOMIC_SEQ_CST); } \
  uint##n##_t __tsan_atomic##n##_fetch_add(uint##n##_t* p, uint##n##_t v, int) { return __sync_fetch_and_add(p, v); }
ATOMICS(8) ATOMICS(16) ATOMICS(32) ATOMICS(64)

// The C library is not instrumented, so the linker sends a kernel's calls to it through here.
void *__real_memcpy(void*, const void*, size_t), *__real_memset(void*, int, size_t);
void* __wrap_memcpy(void* to, const void* from, size_t n) {
  return touch(from, n, READ), touch(to, n, WRITTEN), __real_memcpy(to, from, n);
}
void* __wrap_memset(void* to, int value, size_t n) { return touch(to, n, WRITTEN), __real_memset(to, value, n); }
}
