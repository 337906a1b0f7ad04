"""The `Grid` over a stack of sheets. Reading a page needs only its own samples and its record."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.sources.cache import DECODED
from cook.sources.crs import metres_between
from cook.sources.grid import Window
from cook.sources.hashes import hash_of
from cook.sources.outline import unite
from cook.sources.page_records import NO_STRAYS, PageRecords, hash_table
from cook.sources.pages import Page, joined, pages_in, pages_within, span, window_of
from cook.sources.sheet import Stack
from cook.workspace import Workspace, digest

if TYPE_CHECKING:
    import shapely

N = TypeVar("N", int, Ints)

_WIDE = 16  # Pages across a window that is hashed in whole pages, so that it needs no record.


class PagedGrid:
    """Implements `Grid`. Nothing it answers depends on how the heights are divided among sheets."""

    def __init__(self, stack: Stack, workspace: Workspace) -> None:
        self.transform, self.extent = stack.transform, stack.extent
        self.spacing = metres_between(self.transform, self.extent)
        self._records = PageRecords(stack, workspace.store)
        self._identity = stack.identity  # Keys its pages in the memory cache.
        summaries = self._records.summaries(workspace)
        self.filled, self.unfilled = (sum(int(one.voids[i]) for one in summaries) for i in (0, 1))
        self._outlines = [outline for one in summaries for outline in one.outlines()]
        self.strays = np.concatenate([NO_STRAYS, *(one.strays for one in summaries)])
        pages = np.concatenate([np.empty((0, 2), np.int64), *(one.pages for one in summaries)])
        hashes = np.concatenate([np.empty(0, np.uint64), *(one.hashes for one in summaries)])
        order = np.argsort(codes := _code(*pages.T))
        self._codes, self._pages, self._hashes = codes[order], pages[order], hashes[order]
        self._patches = joined([Window(*row) for one in summaries for row in one.patches.tolist()])
        self._patch_sides = np.array(self._patches, np.int64).reshape(-1, 4).T.copy()

    def patches(self, window: Window) -> list[Window]:
        near = self._patches
        if len(near) > 16:
            tops, bottoms, lefts, rights = self._patch_sides
            meets = (tops < window.bottom) & (bottoms > window.top)
            near = [near[i] for i in np.flatnonzero(meets & (lefts < window.right) & (rights > window.left))]
        return [part for patch in near if not (part := patch.clipped(window)).empty]

    def read(self, window: Window) -> Floats:
        inside = window.clipped(self.extent)
        heights = np.empty(window.shape) if inside == window else np.full(window.shape, np.nan)
        for page in pages_in(inside):
            outer = window_of(page).clipped(self.extent)
            part, kept = inside.clipped(outer), self._heights(page)
            heights[part.within(window)] = np.nan if kept is None else kept[part.within(outer)]
        return heights

    def digest(self, window: Window) -> str:
        pages = span(window)
        if max(pages.shape) > _WIDE:
            total = int(self._hashes[self._within(pages)].sum())
        else:
            inner = pages_within(window)
            total = 0 if inner.empty else int(self._hashes[self._within(inner)].sum())
            for row, column in pages_in(window):
                is_inner = inner.top <= row < inner.bottom and inner.left <= column < inner.right
                if not is_inner and (table := self._hash_table((row, column))) is not None:
                    total += hash_of(table, (row, column), window)
        return digest((self.transform.key, *map(int, window), total % 2**64))

    def ground(self) -> "shapely.Geometry":
        return unite(self._outlines)

    def _within(self, pages: Window) -> Ints:
        """The indices of the pages with heights in a window of pages; quick however large and empty it is."""
        first, last = np.searchsorted(self._pages[:, 0], pages[:2])
        columns = self._pages[first:last, 1]
        return first + np.flatnonzero((columns >= pages.left) & (columns < pages.right))

    def _has(self, page: Page) -> bool:
        """Whether a page has a height."""
        index = self._codes.searchsorted(_code(*page))
        return index < len(self._codes) and tuple(self._pages[index].tolist()) == page

    def _hash_table(self, page: Page) -> Array | None:
        key = self._identity, page, "hashes"
        if (table := DECODED.get(key)) is None and self._has(page):
            table = hash_table(page, self._records.get(page))
            DECODED.put(key, table, table.nbytes)
        return table

    def _heights(self, page: Page) -> Array | None:
        """`PageRecords.read`; None if the page has no height."""
        kept = self._records.recent(page)
        return self._records.read(page) if kept is None and self._has(page) else kept


def _code(row: N, column: N) -> N:
    """A number that sorts pages row by row."""
    return row * 2**31 + column
