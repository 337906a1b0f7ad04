"""Summed-area tables of hashes of 8 × 8 squares, which give any window's hash in four look-ups a page."""

import functools

import numpy as np

from cook.arrays import Array, Floats
from cook.jit import inline, kernel
from cook.sources.grid import Window
from cook.sources.pages import PAGE, Page, window_of

SQUARE = 8

_SQUARES = PAGE // SQUARE
_GOLDEN = 0x9E3779B97F4A7C15


def scramble(words: Array) -> Array:
    """Replace each of a flat array of words with its hash, and return the array."""
    _scramble(words)
    return words


def summed_hashes(page: Page, heights: Floats) -> Array:
    """A table whose [i, j] is the sum of the hashes of a page's first i rows and j columns of squares.

    A sample without a height adds nothing, so a page that is empty and one that is absent look alike.
    """
    table = np.zeros((_SQUARES + 1, _SQUARES + 1), np.uint64)
    seed = np.array([((page[0] << 32) + page[1]) % 2**64], np.uint64)
    _sum_hashes(heights, heights.view(np.uint64), _salts(), seed, np.empty(PAGE, np.uint64), table)
    return table


@functools.cache
def _salts() -> Array:
    return scramble(np.arange(1, PAGE * PAGE + 1, dtype=np.uint64) * _GOLDEN).reshape(PAGE, PAGE)


@kernel
def _sum_hashes(heights: Floats, words: Array, salts: Array, seed: Array, sums: Array, table: Array) -> None:
    """`sums` is room for the sum down each column."""
    offset = _scrambled(seed[0])
    for column in range(PAGE):
        sums[column] = 0
    for row in range(PAGE):
        for column in range(PAGE):
            word = _scrambled(words[row, column] ^ (salts[row, column] + offset))
            sums[column] += np.uint64(0) if np.isnan(heights[row, column]) else word
        if row % SQUARE == SQUARE - 1:
            total = np.uint64(0)
            for column in range(PAGE):
                total += sums[column]
                table[row // SQUARE + 1, column // SQUARE + 1] = total


@kernel
def _scramble(words: Array) -> None:
    for k in range(words.size):
        words[k] = _scrambled(words[k])


@inline
def _scrambled(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: one to one, and every bit of a word affects all of its result."""
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> np.uint64(31)


def hash_of(table: Array, page: Page, window: Window) -> int:
    """The sum of the hashes of the page's squares that `window` meets; it counts modulo 2**64."""
    outer = window_of(page)
    rows, columns = window.clipped(outer).within(outer)
    top, bottom = rows.start // SQUARE, -(-rows.stop // SQUARE)
    left, right = columns.start // SQUARE, -(-columns.stop // SQUARE)
    at = table.item
    return at(bottom, right) - at(top, right) - at(bottom, left) + at(top, left)
