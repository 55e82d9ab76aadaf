"""How a process uses the machine. Nothing here changes a result."""

import ctypes
import gc
import os
import sys
from contextlib import suppress

# Python's default looks for cycles after every 700 new objects, which takes a tenth of a small release's time.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def tune_process() -> None:
    """For a process of fedanon's own, before numpy is imported. A program that imports fedanon keeps its settings."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if _is_zen_4():
        # There numpy sorts five times slower with AVX-512 than without, and linking is mostly sorting.
        os.environ.setdefault("NPY_DISABLE_CPU_FEATURES", "X86_V4 AVX512_ICL AVX512_SPR")


def give_back_memory() -> None:
    """Return to the system what an ended step has freed. The next step's large arrays could not use it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _is_zen_4() -> bool:
    with suppress(OSError), open("/proc/cpuinfo", "rb") as file:
        first = file.read(4096)
        return b"AuthenticAMD\ncpu family\t: 25\n" in first and b" avx512f " in first
    return False
