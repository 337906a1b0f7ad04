"""Summed-area tables of hashes of 8 × 8 blocks, which give any window's hash in four look-ups a page."""

import numpy as np

from cook.arrays import Array, Floats
from cook.sources.grid import Window
from cook.sources.pages import PAGE, Page, window_of

BLOCK = 8

_BLOCKS = PAGE // BLOCK
_GOLDEN = 0x9E3779B97F4A7C15


def scramble(words: Array) -> Array:
    """SplitMix64's finaliser, in place: one to one, and every bit of a word affects all of its result."""
    words ^= words >> 30
    words *= 0xBF58476D1CE4E5B9
    words ^= words >> 27
    words *= 0x94D049BB133111EB
    words ^= words >> 31
    return words


_SALTS = scramble(np.arange(1, PAGE * PAGE + 1, dtype=np.uint64) * _GOLDEN).reshape(PAGE, PAGE)


def summed_hashes(page: Page, heights: Floats) -> Array:
    """A table whose [i, j] is the sum of the hashes of a page's first i rows and j columns of blocks.

    A sample without a height adds nothing, so a page that is empty and one that is absent look alike.
    """
    seed = scramble(np.array([((page[0] << 32) + page[1]) % 2**64], np.uint64))
    words = scramble(heights.view(np.uint64) ^ (_SALTS + seed))
    words[np.isnan(heights)] = 0
    blocks = words.reshape(_BLOCKS, BLOCK, PAGE).sum(axis=1).reshape(_BLOCKS, _BLOCKS, BLOCK).sum(axis=2)
    table = np.zeros((_BLOCKS + 1, _BLOCKS + 1), np.uint64)
    table[1:, 1:] = blocks.cumsum(axis=0).cumsum(axis=1)
    return table


def hash_of(table: Array, page: Page, window: Window) -> int:
    """The sum of the hashes of the page's blocks that `window` meets; it counts modulo 2**64."""
    outer = window_of(page)
    rows, columns = window.clipped(outer).within(outer)
    top, bottom = rows.start // BLOCK, -(-rows.stop // BLOCK)
    left, right = columns.start // BLOCK, -(-columns.stop // BLOCK)
    at = table.item
    return at(bottom, right) - at(top, right) - at(bottom, left) + at(top, left)
