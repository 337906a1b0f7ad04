"""Calling kernels: each kind of argument and result."""

import os
import pickle
import subprocess
import sys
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
def _use_lanes(values, out, marks):
    a, b = simd.load_lanes(values, 0), simd.load_lanes(values, 9)
    bits = simd.at_least(a, b)
    simd.store_lanes(out, 0, simd.where(bits, simd.absolute(a), 7.0))
    simd.store_lanes(out, 8, simd.greater(a, b) / simd.lesser(a * b, 0.25) - a)
    simd.fill_lanes(out, 17, simd.lane_sum(a))
    simd.fill_lanes(marks, 1, simd.lowest_bit(bits))
    return simd.greatest_lane(b)


@pytest.mark.parametrize("seed", range(5))
def test_lanes_compute_the_bits_that_numpy_does(seed):
    values, results = np.random.default_rng(seed).normal(size=17) ** 5, []
    for function in (_use_lanes, _use_lanes.function):
        out, marks = np.zeros(26), np.zeros(13, np.int32)
        results.append((function(values, out, marks), out.tolist(), marks.tolist()))
    assert results[0] == results[1]


def test_kernels_are_compiled_even_if_numba_is_told_not_to(tmp_path):
    code = "from tests.tin.test_mesher import *; Mesher(np.array(CORNERS), NO_SEGMENTS)"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "COOK_COMPILE_CACHE": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, timeout=120, cwd=ROOT)
    assert list(tmp_path.rglob("*.triangulate_*.o"))
