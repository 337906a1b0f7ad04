"""A sheet is a rectangle of heights, such as a file or a chunk. A stack is sheets with one geotransform."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from cook.arrays import Bools, Floats, Ints
from cook.sources.grid import GeoTransform, Window
from cook.sources.pages import Page, Section, hull, moved, pages_in, section_window, sections_in
from cook.workspace import digest


class HeightReader(Protocol):
    """Where a sheet's heights come from. Picklable, and safe to share among threads."""

    def read(self, window: Window) -> Floats:
        """Metres, with NaN for no data. The window lies within the sheet; the result is not written to."""


class Sheet(NamedTuple):
    name: str  # For messages only.
    key: str  # Changes whenever the heights do.
    transform: GeoTransform
    window: Window
    samples: HeightReader
    fills: bool = False  # Whether its missing heights are voids to fill, or holes to keep.
    shift: tuple[int, int] = (0, 0)  # The row and column on `transform` of the `samples`' own (0, 0).
    datum: Callable[[Floats, GeoTransform, Window], Floats] | None = None  # Applied to what is read.
    sample_bytes: int = 8  # In its file. Of two sheets that cover the same ground, the wider type wins.
    is_mask: bool = False  # Whether its values run from 0 to 1. It loses to a sheet on the same ground.
    is_complete: bool = False  # Whether it is known that every sample has a height.
    is_trimmed: bool = False  # Whether a collar or a halo is left out, which its file does not declare.
    vertical: str | None = None  # What its file says that the heights are measured from. See `System`.

    def read(self, window: Window) -> Floats:
        heights = self.samples.read(moved(window, -self.shift[0], -self.shift[1]))
        return self.datum(heights, self.transform, window) if self.datum else heights

    def on(self, transform: GeoTransform, rows: int, columns: int) -> "Sheet":
        """The same samples on a geotransform whose indices are greater by `rows` and `columns`."""
        shift = self.shift[0] + rows, self.shift[1] + columns
        return self._replace(transform=transform, window=moved(self.window, rows, columns), shift=shift)


class Stack:
    """Sheets with one geotransform. Where they overlap, the last that has a height wins."""

    def __init__(self, transform: GeoTransform, sheets: Sequence[Sheet]) -> None:
        self.transform, self.sheets = transform, tuple(sheets)
        self.extent = hull([sheet.window for sheet in sheets])
        self._sides = np.array([sheet.window for sheet in sheets], np.int64).reshape(-1, 4)
        by_section = defaultdict(list)
        for index, sheet in enumerate(sheets):
            for section in sections_in(sheet.window):
                by_section[section].append(index)
        # The indices of the sheets in each.
        self.sections: dict[Section, Ints] = {at: np.array(some) for at, some in sorted(by_section.items())}
        self._keys = np.array([digest((sheet.key, sheet.shift, sheet.fills)) for sheet in sheets], "S32")

    @cached_property
    def identity(self) -> str:
        """A hash of everything that decides its heights."""
        return digest(self.transform.key, self._keys, self._sides)

    def pages(self, section: Section) -> list[Page]:
        """The pages of a section that have a sheet, four rows at a time, so that their files stay open."""
        pages = {page for _, part in self.meeting(section_window(section)) for page in pages_in(part)}
        return sorted(pages, key=lambda page: (page[0] // 4, page[1], page[0]))

    def meeting(self, window: Window) -> list[tuple[Sheet, Window]]:
        """The sheets that overlap a small window, each with the overlap."""
        sheets = (self.sheets[index] for index in self._indices(window).tolist())
        return [(sheet, sheet.window.clipped(window)) for sheet in sheets]

    def read(self, window: Window) -> Floats:
        """The heights as stored: voids are NaN."""
        heights = np.full(window.shape, np.nan)
        for index, (sheet, part) in enumerate(self.meeting(window)):
            values = sheet.read(part)
            np.copyto(heights[part.within(window)], values, where=index == 0 or ~np.isnan(values))
        return heights

    def fillable(self, window: Window) -> Bools:
        """Where a missing height is a void, not a hole or outside every sheet."""
        inside = np.zeros(window.shape, bool)
        for sheet, part in sorted(self.meeting(window), key=lambda met: not met[0].fills):
            inside[part.within(window)] = sheet.fills
        return inside

    def is_complete(self, window: Window) -> bool:
        """Whether it is known, without reading, that every sample has a height."""
        known = np.zeros(window.shape, bool)
        for sheet, part in self.meeting(window):
            if sheet.datum:  # A geoid may have no value there, which only reading shows.
                return False
            if sheet.is_complete:
                known[part.within(window)] = True
        return bool(known.all())

    def key(self, window: Window) -> str:
        """A hash of everything that decides the heights in `window`."""
        near, (top, bottom, left, right) = self._indices(window), window
        parts = np.minimum(
            np.maximum(self._sides[near], (top, top, left, left)), (bottom, bottom, right, right)
        )
        return digest(self.transform.key, window, self._keys[near], parts)

    def _indices(self, window: Window) -> Ints:
        """Of the sheets that overlap a small window, in order."""
        lists = [self.sections[section] for section in sections_in(window) if section in self.sections]
        if window.empty or not lists:
            return np.empty(0, np.int64)
        near = np.concatenate(lists)
        top, bottom, left, right = self._sides.take(near, axis=0).T
        near = near[
            (top < window.bottom) & (bottom > window.top) & (left < window.right) & (right > window.left)
        ]
        return near if len(lists) == 1 else np.unique(near)
