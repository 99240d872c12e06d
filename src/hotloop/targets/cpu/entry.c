/* The way from Python into a kernel. It is compiled after runtime.c, as one unit. */
typedef union { void *pointer; double real; idx integer; } word;

/* From Python's stable ABI, declared here so that users need no Python headers. */
void *PyList_GetItem(void *, long), *PyEval_SaveThread(void), *PyErr_Occurred(void), PyEval_RestoreThread(void *);
double PyFloat_AsDouble(void *);
unsigned long long PyLong_AsUnsignedLongLongMask(void *);
long long PyLong_AsLongLongAndOverflow(void *, int *);
void *PyObject_CallFunction(void *, const char *, ...), Py_DecRef(void *);
int PyErr_CheckSignals(void);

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
idx hotloop_call(idx (*kernel)(word *), const char *kinds, void *values) {
  word words[__builtin_strlen(kinds) + 1];
  int overflow = 0;
  for (long i = 0; kinds[i]; i++) {
    void *value = PyList_GetItem(values, i);
    if (kinds[i] == 'p') words[i].pointer = *(void **)((char *)value + OBJECT_HEADER);
    if (kinds[i] == 'o') words[i].integer = (idx)value;
    if (kinds[i] == 'f') words[i].real = PyFloat_AsDouble(value);
    if (kinds[i] == 'u') words[i].integer = PyLong_AsUnsignedLongLongMask(value);
    if (kinds[i] == 'i') words[i].integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow) return -1;
  }
  if (PyErr_Occurred()) return 0;
  struct caller self = {PyEval_SaveThread()}, *outer = caller;
  caller = &self;
  idx status = kernel(words);
  caller = outer;
  PyEval_RestoreThread(self.python);
  return status;
}
