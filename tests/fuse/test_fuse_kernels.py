"""The fusions that are easy to get wrong, and what the CUDA compiler makes of the new kernels."""

import re
import shutil

import pytest
from random_chains_running import compare, forced, program

from hotloop.fuse import fuse
from hotloop.targets.gpu import nvrtc

pytestmark = pytest.mark.skipif(not (shutil.which("g++") and nvrtc.is_installed()), reason="needs g++ and NVRTC")

KERNELS = """\
#define POINT int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y, at = j * n + i
#define INSIDE POINT; if (i < 1 || j < 1 || i >= n - 1 || j >= n - 1) return
#define ROUND(a) (0.25f * (a[at - 1] + a[at + 1] + a[at - n] + a[at + n]))
#define SHAPE dim3((n + 31) / 32, (n + 7) / 8), dim3(32, 8)
__global__ void smooth(const float *a, float *b, int n) { INSIDE; b[at] = ROUND(a); }
__global__ void copy(const float *b, float *a, int n) { INSIDE; a[at] = b[at]; }
__global__ void relax(float *a, int n, int colour) { INSIDE; if ((i + j) % 2 == colour) a[at] = ROUND(a); }
__global__ void pair(const float *a, const float *b, float *c, float *d, int n) {
  INSIDE;
  c[at] = 2 * a[at], d[at] = ROUND(b);
}
__global__ void scale(float *a, int n) { INSIDE; a[at] *= 0.9f; }
__global__ void mix(const float *c, const float *d, float *e, int n) { INSIDE; e[at] += c[at] + d[at]; }
__global__ void pile(float *a, int n, int m) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < 1) for (int k = 0; k < m; k++) for (int l = 0; l < m; l++) a[k * 40 + l] += k;
}
"""
STEPS = 5
CASES = {
    "copy_back": "for (int t = 0; t < STEPS; t++) { smooth<<<SHAPE>>>(a, b, n); copy<<<SHAPE>>>(b, a, n); }",
    "red_black": "for (int t = 0; t < STEPS; t++) { relax<<<SHAPE>>>(a, n, 0); relax<<<SHAPE>>>(a, n, 1); }",
    "copy_back_once": "smooth<<<SHAPE>>>(a, b, n); copy<<<SHAPE>>>(b, a, n);",
    # The two smoothings cannot be fused, and each shares an array with one half of `pair`.
    "fission": "smooth<<<SHAPE>>>(a, b, n); pair<<<SHAPE>>>(a, e, c, d, n); smooth<<<SHAPE>>>(d, a, n);",
    "same_array_twice": "scale<<<SHAPE>>>(a, n); float *same = a + hidden(0); mix<<<SHAPE>>>(b, same, e, n);",
    "overlapping_passes": "pile<<<1, 1>>>(a, n, hidden(50)); scale<<<SHAPE>>>(a, n);",
}


def host(name, launches):
    return f"""\
void {name}() {{
  int n = hidden(75);
  float *a, *b, *c, *d, *e;
  {" ".join(f"cudaMalloc(&{each}, 4 * n * n); fill({each}, n * n, {seed});" for seed, each in enumerate("abcde"))}
  {launches.replace("STEPS", str(STEPS))}
  {" ".join(f"look({each}, 4 * n * n);" for each in "abcde")}
  report("{name}");
}}"""


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    cases = {name: host(name, launches) for name, launches in CASES.items()}
    return compare(program(cases, KERNELS), tmp_path_factory.mktemp("kernels"))


def kernels_of(planned, name):
    return next(window.after for window in planned.outcome.windows if window.name == name)


@pytest.mark.parametrize("name", CASES)
def test_results_are_the_same_in_both_thread_orders(planned, name):
    assert name not in planned.differing


@pytest.mark.parametrize("name", ["copy_back", "red_black"])
def test_an_update_in_place_takes_one_launch_a_step(planned, name):
    (run,) = planned.after[name]
    assert not run.complaint
    assert run.launches <= STEPS + 2  # and those that bring the arrays home


def test_a_single_copy_back_stays_since_fusing_it_would_race(planned):
    assert [kernel.is_generated for kernel in kernels_of(planned, "copy_back_once")] == [False, False]


def test_a_kernel_is_split_where_its_parts_fuse_better(planned):
    kernels = kernels_of(planned, "fission")
    assert [sum(piece.startswith("pair.") for piece in kernel.pieces) for kernel in kernels] == [1, 1]
    assert planned.after["fission"][0].launches == 2


def test_an_array_under_two_names_gets_the_original_launches(planned):
    (run,) = planned.after["same_array_twice"]
    assert run.complaint
    assert run.launches == planned.before["same_array_twice"][0].launches


def device_code(text):
    """What NVRTC can compile of a program."""
    text = re.sub(r"//.*|hotloop_fused::", "", text.decode())
    starts = r"^(?:typedef (?:un)?signed|template <int size>|#define [A-Z]+[ (]|[^\s#].*__(?:global|device)__)"
    found, end = [], 0
    for start in (match.start() for match in re.finditer(starts, text, re.M)):
        if start >= end:
            ends = re.compile(r"\n" if text[start] == "#" else r"[;}]\s*?\n").finditer(text, start)
            end = next(at.end() for at in ends if text.count("{", start, at.end()) == text.count("}", start, at.end()))
            found.append(re.sub(r"(static )?__global__", 'extern "C" __global__', text[start:end]))
    return "".join(found)


def test_the_new_kernels_compile_without_spills(planned):
    usage = nvrtc.usage_of(device_code(planned.outcome.text), "sm_90")
    names = [kernel.name for window in planned.outcome.windows for kernel in window.after if kernel.is_generated]
    assert len(names) >= 4
    assert not any(usage[name].spills for name in names)


SEAMS = {  # what the first kernel does, and what the second adds 3 to
    "register": ("b[i] = a[i] * s;", "b[i]"),
    "tile": ("b[i] = a[i] * s;", "b[i - 1] + b[i + 1]"),
    "select": ("b[i] = i > 5 ? a[i] * s : 0;", "b[i]"),
    "branch": ("if (a[i] > 0) b[i] = a[i] * s;", "b[i]"),
    "negation": ("b[i] = -(a[i] * s);", "b[i]"),
    "division": ("b[i] = a[i] / 4;", "b[i]"),
    "library": ("b[i] = __log2f(a[i]) > 0 ? __logf(a[i]) : 0;", "b[i]"),
    "logarithm": ("b[i] = __logf(a[i]);", "b[i]"),
    "widened": ("double wide = a[i] * s; b[i] = wide;", "b[i]"),
    "less_zero": ("float zero = 0; b[i] = a[i] * s - zero;", "b[i]"),
    "chain": ("for (int k = 1; k < n; k++) d[k * n + i] = -d[(k - 1) * n + i]; b[i] = a[i] * s;", "b[i]"),
}


def seam(name, first, second):
    parameters = "const float *__restrict__ a, float *__restrict__ b, float *c, float *d, float s, int n"
    start = "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < 1 || i >= n - 1) return;"
    return f"""\
__global__ void {name}_one({parameters}) {{ {start} {first} }}
__global__ void {name}_two(const float *__restrict__ b, float *__restrict__ c, int n) {{ {start} c[i] = {second} + 3; }}
void {name}(float *a, float *b, float *c, float *d, float s, int n) {{
  {name}_one<<<(n + 63) / 64, 64>>>(a, b, c, d, s, n);
  {name}_two<<<(n + 63) / 64, 64>>>(b, c, n);
}}
"""


def ptx_of(code):
    """Through the bare binding, since cuda.core would ask the driver."""
    api = pytest.importorskip("cuda.bindings.nvrtc")
    _, unit = api.nvrtcCreateProgram(code.encode(), b"seams.cu", 0, [], [])
    assert not api.nvrtcCompileProgram(unit, 1, [b"--gpu-architecture=compute_90"])[0]
    api.nvrtcGetPTX(unit, ptx := b" " * api.nvrtcGetPTXSize(unit)[1])
    api.nvrtcDestroyProgram(unit)
    return ptx.decode()


def functions_of(ptx):
    return re.split(r"\.entry|\.func", ptx)


def may_contract(ptx):
    """The assembler too contracts a product and a sum that have no rounding mode."""
    for function in functions_of(ptx):
        products = re.findall(r"\bmul\.f32\s+(%\w+)", function)
        products += [new for new, old in re.findall(r"\bneg\.f32\s+(%\w+), (%\w+)", function) if old in products]
        if any(re.search(rf"\b(add|sub)\.f32.*, {each}\b", function) for each in products):
            return True
    return "fma." in ptx


def test_a_value_that_crossed_between_kernels_keeps_its_rounding(tmp_path):
    (path := tmp_path / "seams.cu").write_text("".join(seam(f"by_{name}", *each) for name, each in SEAMS.items()))
    with forced(0, prefers_tiles=True):
        outcome = fuse(path)
    assert all(len(window.after) == 1 for window in outcome.windows)
    assert len(outcome.windows) == len(SEAMS)
    code = device_code(outcome.text)
    assert "__shared__" in code
    ptx = ptx_of(code)
    assert not may_contract(ptx)
    assert may_contract(ptx_of(code.replace("words[0] |= zero_bits;", "")))
    bodies = [each for each in functions_of(ptx) if "hotloop_body" in each.partition("(")[0] and "ld.global" in each]
    assert not any(".nc" in body for body in bodies)  # that cache would not see the stores of the body before
