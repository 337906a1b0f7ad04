"""Tuning for the `cook` process. The Python API leaves its host process alone."""

import atexit
import ctypes
import gc
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Clients of cloud stores, which rasterio and pyarrow import if they can. Those of pyarrow take 10 MB.
_UNUSED = ("boto3", "pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs")


def tune() -> None:
    atexit.register(gc.freeze)  # Skip the garbage collection at exit.
    for name in _UNUSED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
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
