/* For work on the caller's stream, which is the queue's only one. */
#define hotloop_interrupted() (queue[0] != 0)
#define hotloop_move(target, source, bytes) hotloop_copy(queue, target, source, bytes)
#define hotloop_give_back cudaFree

static inline void *hotloop_take(long long bytes) {
  long long queue[3] = {0, 0, 0};
  return hotloop_allocate_on_device(queue, bytes);
}

template <class T> static T hotloop_fetch(long long *queue, T *place) {
  T value = 0;
  hotloop_move(&value, place, sizeof value);
  hotloop_finish_copies(queue);
  return value;
}
