"""Tuning for the `cook` process. The Python API leaves its host process alone."""

import atexit
import ctypes
import gc
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune() -> None:
    atexit.register(gc.freeze)  # Skip the garbage collection at exit.
    sys.modules.setdefault("boto3", None)  # type: ignore[arg-type]  # rasterio would import it, for S3.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # It would search every installed package.
    tune_for_tiles()


def tune_for_tiles() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, and we have our own.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Its own pool would take fresh pages.
    sys.setswitchinterval(0.0005)  # A thread between two kernels then waits less for the GIL.
    gc.set_threshold(500_000)  # Imports and sheets make many objects and no garbage.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # Each tile frees a few megabytes that the next one needs; glibc would hand them back to the kernel.
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 192 << 20)
