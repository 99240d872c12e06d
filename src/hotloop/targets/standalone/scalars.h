/* Hides a number from the compiler, whose own pow(x, 2) or exp(1) may round unlike the library's. */
static inline double hotloop_hidden(double value) {
  volatile double hidden = value;
  return hidden;
}

/* The first word of a workspace is its memory, and the second its bytes. */
static inline unsigned char *hotloop_reserve(unsigned char *workspace, long long bytes) {
  struct { void *memory; long long bytes; } held = {0, 0};
  if (workspace) __builtin_memcpy(&held, workspace, sizeof held);
  if (held.bytes < bytes) {
    if (held.memory) hotloop_give_back(held.memory);
    held.memory = hotloop_take(bytes);
    held.bytes = held.memory ? bytes : 0;
  }
  if (workspace) __builtin_memcpy(workspace, &held, sizeof held);
  return (unsigned char *)held.memory;
}
