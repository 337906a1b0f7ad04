"""A survey's surface, read by page, and the grid that stands for it.

The grid is the surface sampled at about the points' own spacing. Steps, paint, water and exports work on
that, as on any DEM. The mesher and `verify` also ask for the true points and triangles:
see `cook.surface.sheets`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cook.arrays import Array, Floats, Ints, runs
from cook.errors import InputError
from cook.sources.blend import Fade
from cook.sources.cache import DECODED, Recent
from cook.sources.crs import System, metres_between
from cook.sources.grid import GeoTransform, Window
from cook.sources.limits import MAX_PAGE_POINTS, check_height_limit
from cook.sources.page_records import NO_STRAYS
from cook.sources.paged import PagedGrid
from cook.sources.pages import PAGE, Page, pages_in, span, window_of
from cook.sources.settings import setting
from cook.sources.sheet import Sheet, Stack
from cook.sources.surveys.clouds import Blocks
from cook.sources.surveys.tin import HASHED, MARGIN, NO_TIN, SurveyTin, TinIndex, square_hashes, within
from cook.sources.surveys.triangulation import Rim, Spans, dense_part
from cook.store import Arrays, Store
from cook.workspace import Workspace, digest

_RIM = 1.5  # Cells by which the grid overhangs the surface, so that every cell with ground has four heights.
_SHARE_DIGITS = 9  # Crossings that differ only beyond these are one, as at a vertex.
_TINS: Recent[SurveyTin] = Recent(128 << 20)
_INDEXES: Recent[TinIndex] = Recent(128 << 20)
_SAMPLES: Recent[Floats] = Recent(64 << 20)
_NONE = np.empty(0, np.int64)


class PagedTin:
    """A `SurveyTin` in memory, and which of its triangles, lines and samples are near each page."""

    def __init__(self, tin: SurveyTin, margin: float) -> None:
        self._tin, self._samples = tin, np.flatnonzero(tin.is_sample)
        self._near = [_by_page(tin.vertices, shapes, margin) for shapes in (*tin[2:], self._samples[:, None])]
        self.pages = set().union(*self._near)

    def part(self, page: Page) -> SurveyTin:
        triangles, lines, samples = (near.get(page, _NONE) for near in self._near)
        return self._tin.part(triangles, lines, self._samples[samples])


def _by_page(vertices: Floats, shapes: Array, margin: float) -> dict[Page, Ints]:
    corners = vertices[shapes, :2]
    first = ((corners.min(axis=1) - margin) // PAGE).astype(np.int64)
    size = ((corners.max(axis=1) + margin) // PAGE).astype(np.int64) - first + 1
    shape, nth = runs(size.prod(axis=1))
    down, across = np.divmod(nth, size[shape, 0])
    return {page: shape[some] for page, some in _grouped(first[shape, 1] + down, first[shape, 0] + across)}


def _grouped(rows: Ints, columns: Ints) -> Iterator[tuple[Page, Ints]]:
    """Each page among these, with the indices at which it occurs."""
    codes = (rows << 32) + columns
    order = codes.argsort(kind="stable")
    for some in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if order.size else ():
        yield (int(rows[some[0]]), int(columns[some[0]])), some


@dataclass(frozen=True)
class DensePages:
    """The dense triangles of a survey's clouds. Each page's are stored, and so is its `Rim`."""

    name: str
    blocks: Blocks
    lines: PagedTin
    spans: Spans
    transform: GeoTransform
    store: Store

    @cached_property
    def keys(self) -> dict[Page, str]:
        """For each page that may have some: a hash of all that decides them."""
        column, row = self.transform.index(self.blocks.boxes[:, ::2], self.blocks.boxes[:, 1::2])
        corners = np.column_stack([column.ravel(), row.ravel()])
        pages = _by_page(corners, np.arange(len(corners)).reshape(-1, 2), self.spans.halo)
        settings = self.transform.key, self.spans.dense
        return {
            page: digest(settings, page, self.blocks.key(self._box(page)), *self.lines.part(page))
            for page in sorted(pages)
        }

    def rim(self, keyed: tuple[Page, str]) -> Rim:
        return Rim(**(self.store.get(f"rim-{keyed[1]}") or self._make(*keyed)[1]))

    def tin(self, page: Page, key: str) -> SurveyTin:
        return SurveyTin.from_arrays(self.store.get(f"dense-{key}") or self._make(page, key)[0])

    def _make(self, page: Page, key: str) -> tuple[Arrays, Arrays]:
        x, y, heights = self.blocks.points(self._box(page)).T
        check_height_limit(heights, f"{self.name}: a point")
        if x.size > MAX_PAGE_POINTS:
            raise InputError(
                f"{self.name}: has {x.size:,} points within {PAGE} spacings of {x[0]:.10g},{y[0]:.10g}, and "
                f"the limit is {MAX_PAGE_POINTS:,}; give a smaller {setting('spacing', 'METRES')}"
            )
        cloud = np.column_stack([*self.transform.index(x, y), heights])
        tin, rim = dense_part(page, cloud, self.lines.part(page), self.spans)
        self.store.put(f"dense-{key}", arrays := tin.to_arrays())
        self.store.put(f"rim-{key}", rim._asdict())
        return arrays, rim._asdict()

    def _box(self, page: Page) -> tuple[float, ...]:
        top, bottom, left, right = window_of(page)
        halo = np.array([-1, 1]) * self.spans.halo
        x, y = self.transform.position(np.add(halo, (left, right)), np.add(halo, (top, bottom)))
        return x.min(), y.min(), x.max(), y.max()


class Survey:
    """Positions are the columns and rows of its grid. Picklable, and safe to share among threads."""

    def __init__(
        self,
        transform: GeoTransform,
        outline: Any,
        sparse: SurveyTin,
        workspace: Workspace,
        dense: DensePages | None = None,
        is_loose: bool = False,
    ) -> None:
        """It `is_loose` if it is made of points alone."""
        self.transform, self.outline, self._is_loose = transform, outline, is_loose
        self._sparse, self._store = PagedTin(sparse, MARGIN), workspace.store
        self._dense, self._dense_keys = dense, dense.keys if dense else {}
        pages = sorted(self._sparse.pages | self._dense_keys.keys())
        self._keys = {
            page: digest(page, self._dense_keys.get(page), *self._sparse.part(page)) for page in pages
        }
        self._pages = np.array(pages)
        self._hashes = np.array(list(workspace.map("sampling", Survey._square_hashes, self, pages)))
        self._store.used.update(f"{kind}-{key}" for key in self._keys.values() for kind in ("grid", "hashes"))

    @property
    def default_error(self) -> float:
        """The finest level's bound, unless one is set. Loose points have noise, not worth holding."""
        spacing = min(metres_between(self.transform, self._extent))
        return float(f"{max(spacing / 20, 0.05) if self._is_loose else max(spacing / 50, 0.02):.2g}")

    @property
    def _extent(self) -> Window:
        left, top, right, bottom = np.floor(self.outline.bounds).astype(int).tolist()
        return Window(top, bottom + 2, left, right + 2)

    def sheets(self, name: str, system: System | None) -> list[Sheet]:
        """One for each page, so that a change to one page leaves the others' keys."""
        extent, vertical = self._extent, system.vertical if system else None
        return [
            Sheet(name, key, self.transform, window, self, sample_bytes=4, vertical=vertical)
            for (page, key), hashes in zip(self._keys.items(), self._hashes, strict=True)
            if hashes.any() and not (window := window_of(page).clipped(extent)).empty
        ]

    def read(self, window: Window) -> Floats:
        """The grid's heights."""
        heights = np.full(window.shape, np.nan)
        for page in self._pages_in(window):
            part = window.clipped(whole := window_of(page))
            heights[part.within(window)] = self._grid(page)[part.within(whole)]
        return heights

    def digest(self, window: Window) -> int:
        """A hash of the points, triangles and lines in a window."""
        near = self._meeting(window)
        steps = np.arange(0, PAGE, HASHED)
        rows, columns = (self._pages[near, axis, None] * PAGE + steps for axis in range(2))
        down = (rows < window.bottom) & (rows + HASHED > window.top)
        across = (columns < window.right) & (columns + HASHED > window.left)
        return int(self._hashes[near][down[:, :, None] & across[:, None]].sum())

    def samples(self, window: Window) -> Floats:
        """The points in a window at which the bound must hold, as rows of column, row and height."""
        found = [np.empty((0, 3))]
        for page in self._pages_in(window):
            if (points := _SAMPLES.get(key := self._keys[page])) is None:
                tin = self._tin(page)
                points = tin.vertices.compress(tin.is_sample & within(tin.vertices, window_of(page)), axis=0)
                _SAMPLES.put(key, points := np.asfortranarray(points), points.nbytes)
            found.append(points.T.compress(within(points, window), axis=1).T)
        return np.concatenate(found)

    def lines(self, window: Window) -> Floats:
        """The lines to hold that may be in a window, as [line, end, (column, row)]."""
        tins = map(self._sparse.part, self._pages_in(window))
        ends = np.concatenate([np.empty((0, 2, 2)), *(tin.vertices[tin.lines, :2] for tin in tins)])
        meets = (ends.max(axis=1) >= window[2::-2]) & (ends.min(axis=1) <= window[3::-2])
        return np.unique(ends[meets.all(axis=1)], axis=0)

    def heights(self, column: Floats, row: Floats, reach: float) -> Floats:
        """The surface's. It overhangs its outline by `reach` cells, and is NaN beyond."""
        heights = np.full(column.size, np.nan)
        for index, some in self._indexes(column, row):
            heights[some] = index.heights(column[some], row[some], reach)
        return heights

    def crossings(self, column: Floats, row: Floats, window: Window) -> tuple[Ints, Floats]:
        """Where the triangles' sides cross segments in a window: each segment, and how far along it.

        `column` and `row` each have a row of starts and a row of ends.
        """
        starts, steps = np.array([column[0], row[0]]), np.array([column[1] - column[0], row[1] - row[0]])
        with np.errstate(divide="ignore", invalid="ignore"):
            limits = (np.array([window[2::-2], window[3::-2]])[:, :, None] - starts) / steps
            first, last = limits.min(axis=0).max(axis=0).clip(0, 1), limits.max(axis=0).min(axis=0).clip(0, 1)
            counts = np.fmax(np.ceil((last - first) * np.hypot(*steps)), 0).astype(np.int64)
        segment, nth = runs(counts)
        lengths = (last - first)[segment] / counts[segment]
        shares = first[segment] + nth * lengths
        pieces = np.vstack([starts[:, segment] + at * steps[:, segment] for at in (shares, shares + lengths)])
        found = [np.empty(0, complex)]
        for index, some in self._indexes(pieces[0], pieces[1]):
            piece, share = index.crossings(pieces.T[some].copy())
            piece = some[piece]
            found.append(segment[piece] + 1j * (shares[piece] + share * lengths[piece]))
        distinct = np.unique(np.concatenate(found).round(_SHARE_DIGITS))
        distinct = distinct[(distinct.imag > 0) & (distinct.imag < 1)]
        return distinct.real.astype(np.int64), distinct.imag

    def _indexes(self, column: Floats, row: Floats) -> Iterator[tuple[TinIndex, Ints]]:
        """The index of each page that some of the points are in, and which those are."""
        known = np.flatnonzero(np.isfinite(column + row))
        rows, columns = (np.floor(each[known] / PAGE).astype(np.int64) for each in (row, column))
        for page, some in _grouped(rows, columns):
            if page in self._keys:
                yield self._index(page), known[some]

    def _meeting(self, window: Window) -> Ints:
        return np.flatnonzero(within(self._pages[:, ::-1], span(window)))

    def _pages_in(self, window: Window) -> list[Page]:
        return [(row, column) for row, column in self._pages[self._meeting(window)].tolist()]

    def _tin(self, page: Page) -> SurveyTin:
        if tin := _TINS.get(key := self._keys[page]):
            return tin
        dense_key = self._dense_keys.get(page)
        tin = self._dense.tin(page, dense_key) if self._dense and dense_key else NO_TIN
        tin = tin.joined(self._sparse.part(page))
        return _TINS.put(key, tin, sum(array.nbytes for array in tin))

    def _index(self, page: Page) -> TinIndex:
        if index := _INDEXES.get(key := self._keys[page]):
            return index
        index = TinIndex.of(self._tin(page), page)
        return _INDEXES.put(key, index, sum(array.nbytes for array in index))

    def _square_hashes(self, page: Page) -> Array:
        def compute() -> Arrays:
            self._grid(page)  # While the triangles are at hand.
            return {"hashes": square_hashes(self._tin(page), page)}

        return self._store.fetch(f"hashes-{self._keys[page]}", compute)["hashes"]

    def _grid(self, page: Page) -> Array:
        def compute() -> Arrays:
            top, bottom, left, right = window_of(page)
            row, column = np.mgrid[top:bottom, left:right].astype(float).reshape(2, -1)
            return {
                "heights": self._index(page).heights(column, row, _RIM).astype(np.float32).reshape(PAGE, PAGE)
            }

        if (heights := DECODED.get(key := f"grid-{self._keys[page]}")) is None:
            heights = self._store.fetch(key, compute)["heights"]
        return DECODED.put(key, heights, heights.nbytes)


def survey_of(sheet: Sheet) -> Survey | None:
    """The survey whose grid has this sheet as a page, if any."""
    return sheet.samples if isinstance(sheet.samples, Survey) else None


class SurveyGrid(PagedGrid):
    """A grid that ends where its survey does, and whose keys change with the survey's points."""

    def __init__(self, stack: Stack, survey: Survey, fade: Fade | None, workspace: Workspace) -> None:
        super().__init__(stack, workspace)
        self.survey, self._fade, self.strays = survey, fade, NO_STRAYS

    def own_share(self, window: Window) -> Floats:
        """The survey's weight at each sample: 1, but where it fades into the ground beneath."""
        share = np.ones(window.shape)
        for page in pages_in(window) if self._fade else ():
            whole, key = window_of(page), (self._identity, page, "share")
            if (own := DECODED.get(key)) is None:
                assert self._fade
                own = DECODED.put(key, 1 - self._fade.share(whole), 8 * PAGE**2)
            part = window.clipped(whole)
            share[part.within(window)] = own[part.within(whole)]
        return share

    def digest(self, window: Window) -> str:
        return digest(super().digest(window), self.survey.digest(window))

    def ground(self) -> Any:
        return self.survey.outline
