"""What is prepared of a grid's pages, and kept in the store.

A page's record has the heights that fill its voids, the hashes of its samples and the outline of its ground.
A section's summary has what opening the grid needs of 16 × 16 records. Each is stored under a key of the
sheets near it, so a changed sheet costs its own pages, and every other section one read.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats, narrowed
from cook.sources.cache import DECODED
from cook.sources.grid import Window
from cook.sources.hashes import summed_hashes
from cook.sources.limits import MAX_VOID
from cook.sources.outline import Outline, stray_samples, trace
from cook.sources.pages import (
    PAGE,
    Page,
    Section,
    corners_of,
    hull,
    joined_in_rows,
    section_window,
    window_of,
)
from cook.sources.sheet import Stack
from cook.sources.voids import fill_voids
from cook.store import Arrays, Store
from cook.workspace import Workspace

_SECTION = "section-"
NO_STRAYS = np.empty((0, 2), np.int64)


class Summary(NamedTuple):
    """A section of a grid."""

    pages: Array  # The row and column of each page that has a height...
    hashes: Array  # ...and the hash of its samples.
    patches: Array  # Windows that hold those pages' sheets.
    rectangles: Array  # Windows of samples that all have heights...
    shapes: Array  # ...and the rest of the ground, as well-known binaries end to end.
    shape_ends: Array
    strays: Array  # See `stray_samples`.
    voids: Array  # How many samples were filled, and how many were left without a height.
    keys: Array  # Of its pages' records, as text with spaces between.

    def outlines(self) -> list[Outline]:
        shapes = np.split(self.shapes, self.shape_ends)[:-1]
        return [*map(Window._make, self.rectangles.tolist()), *(shape.tobytes() for shape in shapes)]


class _PageSummary(NamedTuple):
    page: Page
    key: str
    hash: int  # 0 if no sample has a height.
    patch: Window
    outline: Outline
    voids: tuple[int, int]
    strays: Array = NO_STRAYS


class PageRecords:
    """Picklable, and safe to share among threads."""

    def __init__(self, stack: Stack, store: Store) -> None:
        self._stack, self._store = stack, store
        self._halo = MAX_VOID if any(sheet.fills for sheet in stack.sheets) else 0

    def key(self, page: Page) -> str:
        return f"page-{self._stack.key(corners_of(page).grown(self._halo, self._halo))}"

    def get(self, page: Page) -> Arrays:
        return self._fetch(self.key(page), page)

    def recent(self, page: Page) -> Array | None:
        """What `read` would return, if that is in memory. It is once the page's record has been made."""
        return DECODED.get((self._stack.identity, page))

    def read(self, page: Page) -> Array:
        """The part of a page in the stack's extent, with its voids filled."""
        window = window_of(page).clipped(self._stack.extent)
        heights = self._stack.read(window)
        if np.isnan(heights).any() and "fills" in (record := self.get(page)):
            filled = np.unpackbits(record["filled"]).view(bool).reshape(PAGE, PAGE)
            heights[filled[window.within(window_of(page))]] = record["fills"]
        return _keep(self._stack, page, heights)

    def _fetch(self, key: str, page: Page) -> Arrays:
        record = self._store.fetch(key, lambda: _prepare(self._stack, page))
        self._store.used.discard(
            key
        )  # There may be millions, so its section's stands for it: see `page_keys`.
        return record

    def summaries(self, workspace: Workspace) -> list[Summary]:
        """One for each section that has a sheet. Those that the store lacks are made by the workers."""
        store = self._store
        skims = workspace.has_no_history
        keys = {section: self._section_key(section) + "-skimmed" * skims for section in self._stack.sections}
        found = {section: store.get(key) for section, key in keys.items()}
        missing = {section: self._stack.pages(section) for section in keys if found[section] is None}
        pages = [page for some in missing.values() for page in some]
        made = workspace.map("indexing", PageRecords._skim if skims else PageRecords._summarise, self, pages)
        for section, some in missing.items():
            found[section] = arrays = _merge(islice(made, len(some)))._asdict()
            store.put(keys[section], arrays)
        return [Summary(**arrays) for arrays in found.values() if arrays]

    def _section_key(self, section: Section) -> str:
        window = section_window(section).grown(self._halo + 1, self._halo + 1)
        return f"{_SECTION}{self._halo}-{self._stack.key(window)}"

    def _skim(self, page: Page) -> _PageSummary:
        """`_summarise`, but a page that is known to be full is not read. Its hash is that of its sheets."""
        if not self._stack.is_complete(window := corners_of(page)):
            return self._summarise(page)
        key = self.key(page)
        return _PageSummary(page, key, int(key[-16:], 16) | 1, window, window, (0, 0))

    def _summarise(self, page: Page) -> _PageSummary:
        record = self._fetch(key := self.key(page), page)
        outline: Outline = corners_of(page)
        if "outline" in record:
            outline = record["outline"].tobytes()
        elif "rectangle" in record:
            outline = Window(*record["rectangle"].tolist())
        patch = hull([part for _, part in self._stack.meeting(corners_of(page))])
        voids = len(record.get("fills", ())), int(record.get("left", 0))
        strays = record.get("strays", NO_STRAYS)
        return _PageSummary(page, key, record["hashes"].item(-1), patch, outline, voids, strays)


def page_keys(store: Store, key: str) -> list[str]:
    """The records that are in use while the entry `key` is. Only a section's summary has any."""
    summary = store.get(key) if key.startswith(_SECTION) else None
    return summary["keys"].tobytes().decode().split() if summary else []


def hash_table(page: Page, record: Arrays) -> Array:
    """See `summed_hashes`."""
    if "level" in record:
        return summed_hashes(page, np.full((PAGE, PAGE), record["level"]))
    return record["hashes"]


def _keep(stack: Stack, page: Page, heights: Floats) -> Array:
    kept = narrowed(heights)
    return DECODED.put((stack.identity, page), kept, kept.nbytes)


def _prepare(stack: Stack, page: Page) -> Arrays:
    """Compute a page's record. Arrays with their usual value are left out, since each is slow to load."""
    window = corners_of(page)
    heights = stack.read(window)
    missing = np.isnan(heights[:PAGE, :PAGE])
    fill_voids(stack, window, heights)
    own = np.ascontiguousarray(heights[:PAGE, :PAGE])
    is_level = (own.view(np.uint64) == own.view(np.uint64)[0, 0]).all()
    record = {"hashes": summed_hashes(page, own)}
    if record["hashes"][-1, -1]:
        _keep(stack, page, np.ascontiguousarray(own[window_of(page).clipped(stack.extent).within(window)]))
    if is_level:  # Its table would not compress, and is quick to make again.
        record = {"hashes": record["hashes"][-1:, -1:], "level": np.array(own[0, 0])}
    if (filled := missing & ~np.isnan(own)).any():
        record |= {"filled": np.packbits(filled), "fills": own[filled]}
    if missing.any() and (left := np.isnan(own) & stack.fillable(window_of(page))).any():
        record["left"] = np.array(left.sum())
    outline = trace(valid := ~np.isnan(heights), window)
    is_plain = isinstance(outline, Window) and math.prod(outline.shape) == np.count_nonzero(valid)
    if not is_plain and len(strays := stray_samples(valid, window)):
        record["strays"] = strays
    if isinstance(outline, bytes):
        record["outline"] = np.frombuffer(outline, np.uint8)
    elif outline != window:
        record["rectangle"] = np.array(outline)
    return record


def _merge(pages: Iterator[_PageSummary]) -> Summary:
    every = list(pages)
    kept = [one for one in every if one.hash]
    shapes = [one.outline for one in kept if isinstance(one.outline, bytes)]
    return Summary(
        np.array([one.page for one in kept], np.int64).reshape(-1, 2),
        np.array([one.hash for one in kept], np.uint64),
        _rows(one.patch for one in kept),
        _rows(one.outline for one in kept if isinstance(one.outline, Window) and not one.outline.empty),
        np.frombuffer(b"".join(shapes), np.uint8),
        np.cumsum([len(shape) for shape in shapes], dtype=np.int64),
        np.concatenate([one.strays for one in every]),
        np.sum([one.voids for one in every], axis=0),
        np.frombuffer(" ".join(one.key for one in every).encode(), np.uint8),
    )


def _rows(windows: Iterable[Window]) -> Array:
    return np.array(joined_in_rows(list(windows)), np.int64).reshape(-1, 4)
