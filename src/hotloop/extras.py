"""What to install for each extra.

The advice names the packages, not the extra, since that is right however Hotloop was installed: `.[cuda]` needs a
clone, and `hotloop[cuda]` may send an installer to an index that does not have this project.
"""

import shlex

_NVRTC = ("cuda-bindings>=13,<14", "cuda-core>=0.7", "nvidia-cuda-nvrtc>=13,<14")
PACKAGES = {
    "cuda": (*_NVRTC, "cupy-cuda13x>=14"),
    "opencl": ("pyopencl>=2024.2.7",),
    "mpi": ("mpi4py>=4.0",),
    "fuse": (*_NVRTC, "libclang-ng>=22"),
}


def advice(extra: str) -> str:
    return f"Install what the extra hotloop[{extra}] holds: pip install {shlex.join(PACKAGES[extra])}"
