/* The way from Python into a kernel. It is compiled after runtime.c, as one unit. */
typedef union { void *pointer; double real; idx integer; } word;

/* From Python's stable ABI, declared here so that users need no Python headers. */
void *PyList_GetItem(void *, long), *PyEval_SaveThread(void), *PyErr_Occurred(void), PyEval_RestoreThread(void *);
double PyFloat_AsDouble(void *);
unsigned long long PyLong_AsUnsignedLongLongMask(void *);
long long PyLong_AsLongLongAndOverflow(void *, int *);
void *PyObject_CallFunction(void *, const char *, ...), Py_DecRef(void *);
void *PyCFunction_NewEx(void *, void *, void *), *PyTuple_GetItem(void *, long), *PyLong_FromLongLong(long long);
void *PyBytes_FromStringAndSize(const void *, long);
char *PyBytes_AsString(void *);
long PyTuple_Size(void *);
int PyErr_CheckSignals(void);

struct method { const char *name; void *(*function)(void *, void *); int flags; const char *help; };
enum { ONE_ARGUMENT = 8 };

/* The first fields of these are the same in every NumPy 2. */
struct object { char count[OBJECT_HEADER - sizeof(void *)]; void *type; };
struct dtype { struct object header; void *scalar; char kind, letter, byte_order; };
struct array { struct object header; void *data; int rank; long *shape, *strides; void *base; struct dtype *dtype; int flags; };
enum { ALIGNED_AND_WRITABLE = 0x500 };

struct caller { void *python; double next_check; _Bool stopped; };

/* Lets Python run its signal handlers now and then. One that raises stops the kernel. */
_Bool hotloop_interrupted(void) {
  struct caller *self = caller;
  if (!self) return READ(pool.caller->stopped); /* a thread of the pool */
  double now = seconds(CLOCK_MONOTONIC_COARSE);
  if (!self->next_check) self->next_check = now + 0.05;
  if (!self->stopped && now > self->next_check) {
    PyEval_RestoreThread(self->python);
    WRITE(self->stopped, PyErr_CheckSignals() != 0);
    self->python = PyEval_SaveThread();
    self->next_check = now + 0.05;
  }
  return self->stopped;
}

/* `function` is the address of a Python object. An error that it raises stops the kernel. */
_Bool hotloop_call_host(idx function, idx number) {
  struct caller *self = caller;
  if (self->stopped) return 1;
  PyEval_RestoreThread(self->python);
  void *result = PyObject_CallFunction((void *)function, "L", number);
  Py_DecRef(result);
  self->python = PyEval_SaveThread();
  return self->stopped = !result;
}

/* Unpacks a list of arrays ('p'), floats ('f'), integers ('i', 'u') and other objects ('o'), and runs a kernel on them
   without the GIL. Gives the kernel's status, or -1 if an integer does not fit. */
static void *run(void *address_and_kinds, void *values) {
  const char *bound = PyBytes_AsString(address_and_kinds), *kinds = bound + sizeof(void *);
  idx (*kernel)(word *);
  __builtin_memcpy(&kernel, bound, sizeof kernel);
  word words[__builtin_strlen(kinds) + 1];
  int overflow = 0;
  for (long i = 0; kinds[i]; i++) {
    void *value = PyList_GetItem(values, i);
    if (!value) return 0;
    if (kinds[i] == 'p') words[i].pointer = ((struct array *)value)->data;
    if (kinds[i] == 'o') words[i].integer = (idx)value;
    if (kinds[i] == 'f') words[i].real = PyFloat_AsDouble(value);
    if (kinds[i] == 'u') words[i].integer = PyLong_AsUnsignedLongLongMask(value);
    if (kinds[i] == 'i') words[i].integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow) return PyLong_FromLongLong(-1);
  }
  if (PyErr_Occurred()) return 0;
  struct caller self = {PyEval_SaveThread()}, *outer = caller;
  caller = &self;
  idx status = kernel(words);
  caller = outer;
  PyEval_RestoreThread(self.python);
  return self.stopped ? 0 : PyLong_FromLongLong(status);
}

/* Bytes that tell the types in a tuple, and of each plain array all but its address. */
static void *signature(void *ndarray, void *values) {
  long count = PyTuple_Size(values), used = 0, size = 1;
  for (long i = 0; i < count; i++) {
    struct array *value = PyTuple_GetItem(values, i);
    size += value->header.type == ndarray ? 2 + 2 * value->rank : 1;
  }
  long words[size];
  for (long i = 0; i < count; i++) {
    struct array *value = PyTuple_GetItem(values, i);
    words[used++] = (long)value->header.type;
    if (value->header.type != ndarray) continue;
    long rank = value->rank, flags = value->flags & ALIGNED_AND_WRITABLE;
    words[used++] = rank << 32 | flags << 16 | value->dtype->letter << 8 | value->dtype->byte_order;
    for (long axis = 0; axis < rank; axis++) words[used++] = value->shape[axis], words[used++] = value->strides[axis];
  }
  return PyBytes_FromStringAndSize(words, used * sizeof(long));
}

/* One of those two as a built-in function, which Python calls several times as fast as it does through ctypes. */
void *hotloop_function(int is_signature, void *first_argument) {
  static struct method methods[] = {{"run", run, ONE_ARGUMENT}, {"signature", signature, ONE_ARGUMENT}};
  return PyCFunction_NewEx(&methods[is_signature], first_argument, 0);
}
