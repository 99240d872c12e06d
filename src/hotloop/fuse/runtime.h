// Holds back the launches of one window of the program, and makes fewer in their place.
// Whenever something is not as was planned, it makes the original launches instead.
struct Held {
  dim3 grid, block;
  std::vector<std::vector<char>> arguments;
  std::vector<std::function<void()>> originals;  // several, if an inner loop made them

  template <class Value> Value get(int position, int offset = 0) const {
    Value value;
    memcpy(&value, &arguments[position][offset], sizeof value);
    return value;
  }
  long long threads(int axis) const {
    return axis == 0 ? 1LL * grid.x * block.x : axis == 1 ? 1LL * grid.y * block.y : 1LL * grid.z * block.z;
  }
  long long passes() const { return (long long)originals.size(); }
  bool is_valid() const {
    return threads(0) && threads(1) && threads(2) && 1LL * block.x * block.y * block.z <= 1024 && block.z <= 64 &&
           grid.y <= 65535 && grid.z <= 65535;
  }
  bool has_shape_of(const Held &other) const {
    return !memcmp(&grid, &other.grid, sizeof grid) && !memcmp(&block, &other.block, sizeof block);
  }
  void launch() const {
    for (const auto &original : originals) original();
  }
};

// The bytes of an array that a window may touch.
struct Span {
  long long first, stop;
  bool is_written;
  template <class Item> Span(const Item *array, long long low, long long high, bool is_written)
      : first((long long)array + low * (long long)sizeof(Item)),
        stop((long long)array + (high + 1) * (long long)sizeof(Item)), is_written(is_written) {}
};

static inline bool are_apart(const std::vector<Span> &spans) {
  for (const Span &one : spans)
    for (const Span &other : spans)
      if (&one != &other && one.is_written && one.first < other.stop && other.first < one.stop) return false;
  return true;
}

// An array whose written elements move between their home and a spare buffer, from one step to the next.
template <class Item> struct Twin {
  Item *home = nullptr, *spare = nullptr, *now = nullptr, *next = nullptr, *memory = nullptr;
  long long length = 0;

  bool start(Item *array, long long low, long long high) {
    long long lead = (low % 32 + 32) % 32;  // rows keep their alignment
    if (length < lead + high - low + 1) {
      release();
      if (cudaMalloc((void **)&memory, (lead + high - low + 1) * sizeof(Item)) != cudaSuccess) {
        cudaGetLastError();
        memory = nullptr;
        return false;
      }
      length = lead + high - low + 1;
    }
    now = home = array;
    next = spare = memory + (lead - low);
    return true;
  }
  void turn() { std::swap(now, next); }
  void release() {
    if (memory) cudaFree(memory);
    memory = nullptr, length = 0;
  }
};

// An argument of any type.
template <int size> struct alignas(size % 8 ? 1 : 8) Bytes {
  char bytes[size];
  template <class Value> __device__ operator Value() const {
    Value value;
    memcpy(&value, bytes, sizeof value);
    return value;
  }
  __device__ Bytes plus(long long step) const {  // of an integer, whose low bytes come first
    long long value = 0;
    Bytes sum;
    memcpy(&value, bytes, size);
    value += step;
    memcpy(sum.bytes, &value, size);
    return sum;
  }
};

template <class Real> bool is_same(Real a, Real b) { return !memcmp(&a, &b, sizeof a); }

template <class Value> struct Exactly { typedef Value type; };

class Window {
 public:
  template <class... Parameters>
  void launch(int site, void (*kernel)(Parameters...), dim3 grid, dim3 block,
              typename Exactly<Parameters>::type... arguments) {
    Held call = {grid, block, {bytes_of(arguments)...}, {[=] { kernel<<<grid, block>>>(arguments...); }}};
    if (is_open && site + 1 == (int)held.size() && call.has_shape_of(held[site]) && continues(site, call)) {
      held[site].originals.push_back(call.originals[0]);
      return;
    }
    if (site != (int)held.size() || !call.is_valid()) settle();
    if (is_open && site == (int)held.size() && call.is_valid()) held.push_back(call);
    else call.launch();
  }

  // After the window's last launch.
  void flush() {
    if ((int)held.size() == sites && run()) held.clear();
    else launch_originals();
  }

  // Before the host looks at the device's memory. It may have waited for the device already.
  void settle() {
    if (launch_originals()) cudaDeviceSynchronize();
  }

 protected:
  std::vector<Held> held;
  bool is_away = false;  // whether some array is not as the original program would have left it

  explicit Window(int sites) : sites(sites) {}
  virtual bool run() = 0;
  virtual void bring_home() {}
  virtual void release() {}
  virtual bool continues(int, const Held &) const { return false; }

  void go_home() {
    if (is_away) bring_home();
    is_away = false;
  }

  // Whether a launch repeats a held one, with one argument counted on.
  template <class Counter> bool counts_on(int site, const Held &call, int position, int step) const {
    std::vector<std::vector<char>> expected = held[site].arguments;
    expected[position] = bytes_of(Counter(held[site].get<Counter>(position) + step * held[site].passes()));
    return expected == call.arguments;
  }

  bool check(bool holds, const char *fact) {
    if (!holds && !has_warned && getenv("HOTLOOP_FUSE_VERBOSE")) {
      fprintf(stderr, "hotloop fuse: the original kernels run, because this does not hold: %s\n", fact);
      has_warned = true;
    }
    return holds;
  }

 private:
  friend struct Scope;
  int sites;
  bool is_open = false, has_warned = false;

  template <class Value> static std::vector<char> bytes_of(const Value &value) {
    return std::vector<char>((const char *)&value, (const char *)&value + sizeof value);
  }
  bool launch_originals() {
    bool was_due = is_away || !held.empty();
    go_home();
    for (const Held &call : held) call.launch();
    held.clear();
    return was_due;
  }
};

// Launches are held back only while this lasts.
struct Scope {
  Window &window;
  explicit Scope(Window &window) : window(window) { window.is_open = true; }
  ~Scope() {
    window.settle();
    window.release();
    window.is_open = false;
  }
};
