"""How a process of fedanon's own uses the machine. A program that imports fedanon is left alone."""

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import suppress

_trim: Callable[[int], int] | None = None


def tune_process() -> None:
    """Call this before numpy is imported. It changes no result."""
    global _trim
    if sys.platform == "linux":
        _trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it
    if _is_zen_4():
        # There numpy sorts five times slower with AVX-512 than without, and much of linking is sorting.
        os.environ.setdefault("NPY_DISABLE_CPU_FEATURES", "X86_V4 AVX512_ICL AVX512_SPR")


def give_back_memory() -> None:
    """Return to the system what an ended step has freed. The next step's large arrays could not use it."""
    if _trim:
        _trim(0)


def _is_zen_4() -> bool:
    with suppress(OSError), open("/proc/cpuinfo", "rb") as file:
        first = file.read(4096)
        return b"AuthenticAMD\ncpu family\t: 25\n" in first and b" avx512f " in first
    return False
