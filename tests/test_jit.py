"""Calling kernels: each kind of argument and result, and when they are compiled again."""

import importlib.metadata
import importlib.util
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from cook.jit import inline, kernel, simd
from tests.pipeline.support import ROOT


class Terms(NamedTuple):
    values: np.ndarray
    scale: float


@inline
def _term(terms, k):
    return terms.values.flat[k] * terms.scale


@kernel
def _total(terms, count):
    total = 0.0
    for k in range(count):
        total += _term(terms, k)
    return total, count, total > 0


@kernel
def _put(out, index, value):
    out[index] = value


def _read_only(array):
    array.flags.writeable = False
    return array


def test_one_kernel_takes_arrays_of_any_type_and_layout_in_turn():
    grid = np.arange(12.0).reshape(3, 4)
    arrays = [grid, grid.T, grid[::-1, ::2], grid.ravel(), grid.astype(np.int32), _read_only(grid.copy())]
    arrays += [grid.astype(np.float32), pickle.loads(pickle.dumps(grid))]
    for values in arrays * 2:
        assert _total(Terms(values, 2.0), 5) == (2 * values.ravel()[:5].sum(), 5, True)


@pytest.mark.parametrize(
    "value", [3, 0.25, True, np.float64(0.5), np.float32(1.5), np.uint64(2**63), np.int8(-3)]
)
def test_a_number_of_any_type_keeps_its_value(value):
    _put(out := np.zeros(2), 1, value)
    assert out.tolist() == [0, value]


def test_a_read_only_array_is_not_written():
    _put(np.zeros(2), 0, 1.0)
    with pytest.raises(Exception, match="readonly"):
        _put(_read_only(np.zeros(2)), 0, 1.0)


@pytest.mark.parametrize(
    ("out", "value", "error"),
    [(np.zeros(2), 2**70, OverflowError), (np.zeros(2, ">f8"), 1.0, TypeError), ([0.0], 1.0, TypeError)],
)
def test_an_argument_that_does_not_fit_is_refused(out, value, error):
    with pytest.raises(error):
        _put(out, 0, value)
    assert not any(out)


@pytest.mark.skipif(os.environ["NUMBA_BOUNDSCHECK"] != "1", reason="needs bounds checks")
def test_an_index_out_of_bounds_raises():
    with pytest.raises(IndexError, match="out of bounds"):
        _put(np.zeros(2), 2, 1.0)


@kernel
def _use_lanes(values, rows, out, marks):
    a, b = simd.load_lanes(values, 0), simd.load_lanes(values, 9)
    bits = simd.at_least(a, b)
    simd.store_lanes(out, 0, simd.where(bits, simd.absolute(a), 7.0))
    simd.store_lanes(out, 8, simd.greater(a, b) / simd.lesser(a * b, 0.25) - a)
    simd.fill_lanes(out, 17, simd.lane_sum(a))
    simd.fill_lanes(marks, 1, simd.lowest_bit(bits))
    listed, run = simd.load_rows(values, rows, 1), simd.load_run(values, 1)
    for k in range(4):
        simd.store_lanes(out, 26 + 8 * k, listed[k] * run[k] + simd.same_lanes(k / 2))
    return simd.greatest_lane(b)


@pytest.mark.parametrize("seed", range(5))
def test_lanes_compute_the_bits_that_numpy_does(seed):
    values, results = np.random.default_rng(seed).normal(size=36) ** 5, []
    rows = np.random.default_rng(seed).integers(4, size=9, dtype=np.int32)
    for function in (_use_lanes, _use_lanes.function):
        out, marks = np.zeros(58), np.zeros(13, np.int32)
        results.append((function(values, rows, out, marks), out.tolist(), marks.tolist()))
    assert results[0] == results[1]


def test_kernels_are_compiled_even_if_numba_is_told_not_to(tmp_path):
    code = "from tests.tin.test_mesher import *; Mesher(np.array(CORNERS), NO_SEGMENTS)"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "COOK_COMPILE_CACHE": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, timeout=120, cwd=ROOT)
    assert list(tmp_path.rglob("*.triangulate_*.o"))


KERNEL = """
import terms
from cook.jit import kernel
from terms import TABLE, Pair, term

@kernel
def total(pair):
    return terms.SCALE * term(TABLE[0]) + pair.first

print(total(Pair(1, 2)))
"""
TERMS = """
from collections import namedtuple
from cook.jit import inner
from constants import FIELDS, OFFSET, SCALE, TABLE

Pair = namedtuple("Pair", FIELDS)

@inner
def term(value):
    return value + OFFSET
"""
CONSTANTS = "import numpy; FIELDS = 'first second'; OFFSET = 3; SCALE = 10; TABLE = numpy.array([4])"


@pytest.fixture
def project(tmp_path):
    """Runs a kernel that takes its parts from other files. Returns its result, and whether it compiled."""
    for name, text in {"main": KERNEL, "terms": TERMS, "constants": CONSTANTS}.items():
        (tmp_path / f"{name}.py").write_text(text)

    def run(**variables):
        before = list(tmp_path.rglob("*.o"))
        environment = os.environ | {"COOK_COMPILE_CACHE": str(tmp_path), "PYTHONPATH": str(ROOT)} | variables
        out = subprocess.check_output([sys.executable, "-B", "main.py"], env=environment, cwd=tmp_path)
        return int(out), list(tmp_path.rglob("*.o")) != before

    assert run() == (71, True)
    return run


def test_a_kernel_follows_what_it_imports(project, tmp_path):
    for name, old, new, expected in [
        ("constants", "import numpy", "UNUSED = 1; import numpy", (71, False)),
        ("constants", "OFFSET = 3", "OFFSET = 5", (91, True)),
        ("constants", "SCALE = 10", "SCALE = 20", (181, True)),
        ("constants", "[4]", "[5]", (201, True)),
        ("constants", "first second", "second first", (202, True)),
        ("terms", "value + OFFSET", "value * OFFSET", (502, True)),
    ]:
        file = tmp_path / f"{name}.py"
        file.write_text(file.read_text().replace(old, new))
        assert project() == expected, new


def test_a_kernel_is_compiled_again_for_other_settings_of_numba(project, tmp_path):
    assert project(NUMBA_NUM_THREADS="1") == (71, False)
    assert project(NUMBA_OPT="1") == (71, True)
    (tmp_path / ".numba_config.yaml").write_text("opt: 2")
    assert project() == (71, True)


def test_a_kernel_is_compiled_again_by_another_release_of_numba(project, tmp_path):
    installed = Path(importlib.util.find_spec("numba").origin).parent
    copy = shutil.copytree(installed, tmp_path / "numba", ignore=shutil.ignore_patterns("tests"))
    assert project() == (71, False)
    version = importlib.metadata.version("numba")
    (copy / "_version.py").write_text((copy / "_version.py").read_text().replace(version, f"{version}9"))
    assert project() == (71, True)
