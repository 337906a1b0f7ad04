"""What some tests need of the operating system. They are skipped where it is lacking."""

import ctypes
import re
import sys
from contextlib import suppress

import pytest

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")

needs_signals = pytest.mark.skipif(WINDOWS, reason="Windows has no POSIX signals")
needs_dask = pytest.mark.skipif(WINE, reason="a Dask scheduler never answers under Wine")


def symlink(link, target):
    """Make a symbolic link, or skip the test."""
    with suppress(*[OSError] if WINDOWS else []):
        link.symlink_to(target)
    if WINDOWS and not link.is_symlink():
        pytest.skip("Windows makes symbolic links only with a privilege, and Wine makes none")
    return link


def with_slashes(message):
    """A message with its paths spelt as on Linux."""
    return re.sub(r"(?<=[\w.:])\\(?=[\w.])", "/", str(message)) if WINDOWS else str(message)
