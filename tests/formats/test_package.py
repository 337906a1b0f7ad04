import subprocess
import sys


def test_the_tile_reader_needs_only_numpy():
    script = """
import sys, numpy
before = set(sys.modules)
from formats import quantized_mesh
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["formats"]
