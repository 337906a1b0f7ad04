"""The `Grid` over a stack of sheets.

Opening it prepares a record for each page: the heights that fill its voids, the hashes of its blocks and the
outline of its ground. Records are cached under a key of the sheets near the page, so later builds reuse them.
Reading a page then needs only its own samples and its record.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cook.arrays import Array, Floats, narrowed
from cook.sources.cache import DECODED
from cook.sources.crs import metres_between
from cook.sources.grid import Window
from cook.sources.hashes import hash_of, summed_hashes
from cook.sources.limits import MAX_VOID
from cook.sources.outline import Outline, trace, unite
from cook.sources.pages import PAGE, Page, corners_of, hull, joined, pages_in, span, window_of
from cook.sources.sheet import Stack
from cook.sources.voids import fill_voids
from cook.store import Store
from cook.workspace import Workspace, digest

if TYPE_CHECKING:
    import shapely

_VERSION = 3  # Increase it when the content of a page's record changes.

Record = dict[str, Array]


class _PageInfo(NamedTuple):
    """The part of a page's record that stays in memory."""

    key: str
    hash: int  # Of all its samples; 0 if none has a height.
    outline: Outline
    voids: tuple[int, int]  # Samples filled, and samples left without a height.


def _prepare(stack: Stack, page: Page) -> Record:
    """Compute a page's record. Arrays with their usual value are left out, since each is slow to load."""
    window = corners_of(page)
    heights = stack.read(window)
    missing = np.isnan(heights[:PAGE, :PAGE])
    fill_voids(stack, window, heights)
    own = np.ascontiguousarray(heights[:PAGE, :PAGE])
    record = {"hashes": summed_hashes(page, own)}
    if (filled := missing & ~np.isnan(own)).any():
        record |= {"filled": np.packbits(filled), "fills": own[filled]}
    if missing.any() and (left := np.isnan(own) & stack.fillable(window_of(page))).any():
        record["left"] = np.array(left.sum())
    outline = trace(~np.isnan(heights), window)
    if isinstance(outline, bytes):
        record["outline"] = np.frombuffer(outline, np.uint8)
    elif outline != window:
        record["rectangle"] = np.array(outline)
    return record


def _record(stack: Stack, store: Store, page: Page, key: str) -> Record:
    if (record := store.get(key)) is None:
        store.put(key, record := _prepare(stack, page))
    return record


def _page_info(context: tuple[Stack, Store], job: tuple[Page, str]) -> _PageInfo:
    page, key = job
    record = _record(*context, page, key)
    DECODED.put((key, "hashes"), record["hashes"], record["hashes"].nbytes)
    outline: Outline = corners_of(page)
    if "outline" in record:
        outline = record["outline"].tobytes()
    elif "rectangle" in record:
        outline = Window(*record["rectangle"].tolist())
    voids = len(record.get("fills", ())), int(record.get("left", 0))
    return _PageInfo(key, record["hashes"].item(-1), outline, voids)


class PagedGrid:
    """Implements `Grid`. Nothing it answers depends on how the heights are divided among sheets."""

    def __init__(self, stack: Stack, workspace: Workspace) -> None:
        self.transform, self.extent = stack.transform, stack.extent
        self.spacing = metres_between(self.transform, self.extent)
        self._stack, self._store = stack, workspace.store
        self._transform_key = digest(self.transform)
        summaries = self._open(workspace)
        self.filled, self.unfilled = (sum(one.voids[i] for one in summaries.values()) for i in (0, 1))
        self._pages = {page: one for page, one in summaries.items() if one.hash}
        self._indices = np.array(list(self._pages), np.int64).reshape(-1, 2)
        self._patches = joined(
            [hull([part for _, part in stack.meeting(corners_of(p))]) for p in self._pages]
        )
        self._patch_sides = np.array(self._patches, np.int64).reshape(-1, 4).T.copy()

    def _open(self, workspace: Workspace) -> dict[Page, _PageInfo]:
        stack, context = self._stack, (self._stack, self._store)
        halo = MAX_VOID if any(sheet.fills for sheet in stack.sheets) else 0
        jobs = [(page, f"page{_VERSION}-{self._key(page, halo)}") for page in stack.pages]
        new = [job for job in jobs if job[1] not in self._store]
        made = dict(zip(new, workspace.runner.map(_page_info, context, new), strict=True))
        return {job[0]: made.get(job) or _page_info(context, job) for job in jobs}

    def _key(self, page: Page, halo: int) -> str:
        return self._stack.key(corners_of(page).grown(halo, halo))

    def patches(self, window: Window) -> list[Window]:
        near = self._patches
        if len(near) > 16:
            tops, bottoms, lefts, rights = self._patch_sides
            meets = (tops < window.bottom) & (bottoms > window.top)
            near = [near[i] for i in np.flatnonzero(meets & (lefts < window.right) & (rights > window.left))]
        return [part for patch in near if not (part := patch.clipped(window)).empty]

    def read(self, window: Window) -> Floats:
        heights = np.empty(window.shape)
        for page in pages_in(window):
            outer = window_of(page)
            part = window.clipped(outer)
            known = page in self._pages
            heights[part.within(window)] = self._heights(page)[part.within(outer)] if known else np.nan
        return heights

    def digest(self, window: Window) -> str:
        top, bottom, left, right = span(window)
        total = 0
        for page in self._pages_in(window):
            if top < page[0] < bottom - 1 and left < page[1] < right - 1:
                total += self._pages[page].hash
            else:
                total += hash_of(self._hashes(page), page, window)
        return digest((self._transform_key, *map(int, window), total % 2**64))

    def ground(self) -> "shapely.Geometry":
        return unite([summary.outline for summary in self._pages.values()])

    def _pages_in(self, window: Window) -> Iterable[Page]:
        """The pages with heights that `window` meets; quick however large and empty it is."""
        pages = span(window)
        if pages.shape[0] * pages.shape[1] <= 64:
            return filter(self._pages.__contains__, pages_in(window))
        first, last = np.searchsorted(self._indices[:, 0], pages[:2])
        rows = self._indices[first:last]
        return map(tuple, rows[(rows[:, 1] >= pages.left) & (rows[:, 1] < pages.right)].tolist())

    def _hashes(self, page: Page) -> Array:
        key = self._pages[page].key
        if (table := DECODED.get((key, "hashes"))) is None:
            table = _record(self._stack, self._store, page, key)["hashes"]
            DECODED.put((key, "hashes"), table, table.nbytes)
        return table

    def _heights(self, page: Page) -> Array:
        """A page with its voids filled, as float32 if that loses nothing."""
        key = self._pages[page].key
        if (kept := DECODED.get(key)) is not None:
            return kept
        heights = self._stack.read(window_of(page))
        if np.isnan(heights).any() and "fills" in (record := _record(self._stack, self._store, page, key)):
            heights[np.unpackbits(record["filled"]).view(bool).reshape(PAGE, PAGE)] = record["fills"]
        kept = narrowed(heights)
        return DECODED.put(key, kept, kept.nbytes)
