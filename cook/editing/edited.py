"""A grid with a recipe's steps applied, a window at a time."""

import bisect
import copy
import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cook.arrays import Array, Floats
from cook.editing.nearby import WindowIndex
from cook.editing.patch import HeightPatch
from cook.editing.space import TOUCH, GridView
from cook.editing.step import Step
from cook.sources.cache import DECODED, Recent
from cook.sources.geoid import Geoid
from cook.sources.grid import GeoTransform, Grid, Window
from cook.sources.pages import hull
from cook.store import EXPENDABLE, Store
from cook.tiling import Rect
from cook.workspace import digest

if TYPE_CHECKING:
    import shapely

_PAGE = 128
_PIECE = 512
_MAX_STORED = 8193**2  # Samples. Each build hashes every stored page, so a larger grid stores none.
_WORTH_A_PAGE = 1024  # A read of fewer samples does not compute and cache whole pages...
_MANY_EDITS = 8  # ...unless more edits than this affect the page.
_MANY_TO_REPEAT = 16  # Edits of one page. With more, steps that read it share a `_Sweep`.
_MAX_SWEPT = 2304**2  # Samples.
_NO_WINDOW = Window(0, 0, 0, 0)
_BUMP = 1e-4  # Metres added to the samples in a checkerboard, to see how much of it the steps leave.
_DIGESTS: Recent[str] = Recent(1 << 14)  # The hash of a window's steps is asked for several times.


class _Edit(NamedTuple):
    number: int  # The index of its step in the recipe.
    window: Window
    step: Step | None  # None if the edit only adds a chunk that the step creates.
    margin: tuple[int, int] = (0, 0)


class _Task(NamedTuple):
    """The part of an edit that one read needs."""

    edit: _Edit
    part: Window
    key: str


@dataclass
class _Sweep:
    """The heights of a window after the first `count` edits, carried forward while steps are added."""

    is_open: bool = False
    count: int = 0
    window: Window = _NO_WINDOW
    heights: Floats = field(default_factory=lambda: np.empty((0, 0)))


class EditedGrid:
    """A `Grid` with steps applied. Steps are added while the asset is opened; after that it is immutable.

    A read walks the steps backward to find those that affect the window and the halo they need, then applies
    them in order.
    """

    def __init__(self, source: Grid, view: GridView, store: Store) -> None:
        self.source, self.view, self._store = source, view, store
        self._original = source  # Without the chunks that steps create, which earlier steps must not see.
        self._edits: list[_Edit] = []
        self._windows = WindowIndex()  # Those of the edits.
        self._count = 0
        self.geoid: Geoid | None = None  # Added to the heights, after all the steps.
        self._is_interim = False  # Whether it is a state before some step.
        self._sweep = _Sweep()  # Shared with its earlier states.
        self._identity = uuid.uuid4()  # Keys its pages in the memory cache. Never written to disk.

    @property
    def transform(self) -> GeoTransform:
        return self.source.transform

    @property
    def extent(self) -> Window:
        return self.source.extent

    @property
    def spacing(self) -> tuple[float, float]:
        return self.source.spacing

    def patches(self, window: Window) -> list[Window]:
        return self.source.patches(window)

    @property
    def strays(self) -> Array:
        return self.source.strays

    def ground(self) -> "shapely.Geometry":
        return self.source.ground()

    def lifted(self, geoid: Geoid) -> "EditedGrid":
        """Return the finished grid with a geoid added. It shares this one's cached pages."""
        grid = copy.copy(self)
        grid.geoid = geoid
        return grid

    def read(self, window: Window) -> Floats:
        heights = self.read_unlifted(window)
        if self.geoid:
            self.geoid.add_to(heights, self.transform, window)
        return heights

    def read_unlifted(self, window: Window) -> Floats:
        """Return the edited heights of a window. Pages are cached, because every level reads them again."""
        if not self._meeting(window):
            return self._original.read(window)
        inside = window.clipped(self.extent)
        heights = np.empty(window.shape) if inside == window else np.full(window.shape, np.nan)
        for page in inside.squares(_PAGE):
            page = page.clipped(self.extent)
            part = page.clipped(window)
            edited = self._page(page, math.prod(window.shape) >= _WORTH_A_PAGE)
            heights[part.within(window)] = self.compute(part) if edited is None else edited[part.within(page)]
        return heights

    def compute(self, window: Window) -> Floats:
        """Return the same heights as `read_unlifted`, bypassing the page cache."""
        tasks, held = self._plan(window)
        heights = self._original.read(held)
        self._run(tasks, heights, held)
        return heights if held == window else heights[window.within(held)].copy()

    def kept_detail(self, window: Window) -> Floats:
        """Return how much of a small bump at each sample the steps would leave: 0 on a pad, 1 under noise."""
        kept = np.ones(window.shape)
        for page in window.squares(_PAGE):
            if positions := self._meeting(page):
                key = self._identity, positions[-1], page, "detail"
                if (found := DECODED.get(key)) is None:
                    found = DECODED.put(key, self._bump_response(page), 8 * _PAGE**2)
                part = page.clipped(window)
                kept[part.within(window)] = found[part.within(page)]
        return kept

    def _bump_response(self, page: Window) -> Floats:
        tasks, held = self._plan(page)
        row, column = np.ogrid[held.top : held.bottom, held.left : held.right]
        bumps = np.where((row + column) % 2, _BUMP, -_BUMP)
        heights = self._original.read(held) + bumps
        self._run(tasks, heights, held)
        response = (heights[page.within(held)] - self.read_unlifted(page)) / bumps[page.within(held)]
        return np.nan_to_num(response).clip(0, 1).round(3)

    def keep_pages(self) -> None:
        """Tell the store that the edited pages are in use, though this build may read only some of them."""
        if self._count and math.prod(self.extent.shape) <= _MAX_STORED:
            pages = (page.clipped(self.extent) for page in self.extent.squares(_PAGE))
            self._store.used.update(filter(None, map(self._page_key, pages)))

    def _page(self, page: Window, make: bool) -> Floats | None:
        """Return an edited page; None if no edit affects it, or if it is not in memory and not to `make`."""
        if not (positions := self._meeting(page)):
            return None
        crowded, key = len(positions) > _MANY_EDITS, (self._identity, positions[-1], page)
        if (heights := DECODED.get(key)) is not None or not (make or crowded):
            return heights
        # A key hashes every edit so far, so a key for each state of a crowded page would take quadratic time.
        if not (crowded and self._is_interim) and (stored := self._page_key(page)):
            heights = self._store.fetch(stored, lambda: {"heights": self._resume(page, positions)})["heights"]
        else:
            heights = self._resume(page, positions)
        return DECODED.put(key, heights, heights.nbytes)

    def _page_key(self, page: Window) -> str | None:
        """Return a page's key in the store; None if it is not stored."""
        if math.prod(self.extent.shape) > _MAX_STORED or not (steps := self._edits_digest(page)):
            return None
        return EXPENDABLE + digest(self.source.digest(page), steps)

    def _resume(self, page: Window, positions: list[int]) -> Floats:
        """Compute a page from its latest state in memory, if any. `positions` are the edits that affect it.

        Without this, every step that reads the ground would recompute all the steps before it.
        """
        for done, following in reversed(list(pairwise(positions))):
            if self._edits[following].margin != (0, 0):
                swept = self._swept(page) if len(positions) > _MANY_TO_REPEAT else None
                return self.compute(page) if swept is None else swept
            if (heights := DECODED.get((self._identity, done, page))) is not None:
                tasks, _ = self._plan(page, following)
                heights = heights.copy()
                self._run(tasks, heights, page)
                return heights
        return self.compute(page)

    def _swept(self, page: Window) -> Floats | None:
        """Return a page by advancing the sweep; None if that is closed, too far on or too large.

        An edit with a margin reads neighbouring pages as they were at that step, so no page can resume alone.
        The sweep's window holds them all. When it is too small, it is computed again at twice the size.
        """
        sweep = self._sweep
        if not sweep.is_open or self._count < sweep.count:
            return None
        tasks, held = self._plan(sweep.window.clipped(self.extent), sweep.count)
        needed = page if sweep.window.empty else hull([held, page])
        if needed.clipped(sweep.window) == needed:
            self._run(tasks, sweep.heights, sweep.window)
        else:
            rows, columns = needed.shape
            window = needed.grown(rows // 2, columns // 2).clipped(self.extent)
            if math.prod(window.shape) > _MAX_SWEPT:
                self.finish()
                return None
            window = hull([window, needed.grown(_PAGE // 4, _PAGE // 4)])  # Margins reach past the extent.
            sweep.window, sweep.heights = window, self.compute(window)
        sweep.count = self._count
        return sweep.heights[page.within(sweep.window)].copy()

    def _run(self, tasks: list[_Task], heights: Floats, held: Window) -> None:
        for edit, part, _ in tasks:
            old = heights[part.within(held)]
            if edit.step is None:
                np.copyto(old, self.source.read(part), where=np.isnan(old))
            else:
                around = part.grown(*edit.margin)
                patch = HeightPatch.of(self.view, part, around, heights[around.within(held)])
                old[:] = edit.step.apply(patch)

    def digest(self, window: Window) -> str:
        steps = self.steps_digest(window)
        return digest(self.source.digest(window), steps) if steps else self.source.digest(window)

    def steps_digest(self, window: Window) -> str:
        """Return a hash of all that is done to the source's heights in a window; "" if nothing is."""
        return self._edits_digest(window) + (self.geoid.key if self.geoid else "")

    def _edits_digest(self, window: Window) -> str:
        """Return a hash of the steps that affect a window and of the halo they read; "" if none do."""
        if not (positions := self._meeting(window)):
            return ""
        key = self._identity, positions[-1], window
        return _DIGESTS.get(key) or _DIGESTS.put(key, self._hash_steps(window))

    def _hash_steps(self, window: Window) -> str:
        tasks, held = self._plan(window)
        if not tasks:
            return ""
        spacing = any(task.edit.margin != (0, 0) for task in tasks) and self.spacing
        outside = held != window and self.source.digest(held)
        return digest(self.view.key, spacing, [task.key for task in tasks], outside)

    def continued(self, source: Grid) -> "EditedGrid":
        """Return a copy to add more steps to. `source` includes any chunks that those steps create."""
        later = copy.copy(self)
        later.source = source
        later._edits = self._edits[: self._count]
        later._windows = self._windows.first(self._count)
        later._identity = uuid.uuid4()
        later._sweep = _Sweep(is_open=True)
        return later

    def finish(self) -> None:
        """Close the sweep. Call this after the last step is added, and before threads share the grid."""
        vars(self._sweep).update(vars(_Sweep()))

    def is_crowded(self, window: Window) -> bool:
        """Whether so many edits affect a window that hashing them for each step would take quadratic time."""
        return len(self._meeting(window)) > _MANY_EDITS

    def before(self, index: int) -> "EditedGrid":
        """Return the grid as it is before step `index`, including the chunks that this step creates."""
        earlier = copy.copy(self)
        earlier._is_interim = True
        earlier._count = bisect.bisect_left(
            self._edits, (index, True), hi=self._count, key=lambda edit: (edit.number, edit.step is not None)
        )
        return earlier

    def weight(self, step: Step, window: Window) -> Floats:
        """Return a step's weights in a window; 0 where there is no ground."""
        around = window.grown(*step.margin(self.spacing))
        patch = HeightPatch.of(self.view, window, around, self.before(step.index).read(around))
        return np.where(np.isnan(patch.heights), 0, step.weight(patch))

    def window_of(self, step: Step) -> Window:
        """A window outside which the step has no weight, or no effect. It may be empty."""
        window = self.extent
        for box in filter(None, (step.region.box, step.effect.bounds() if step.effect else None)):
            window = window.clipped(self.view.window(self.view.space.grown(box, TOUCH)))
        return window

    def pieces(self, window: Window) -> Iterator[Window]:
        """Small windows that hold all the ground in `window`."""
        for patch in self.patches(window):
            yield from (square.clipped(patch) for square in patch.squares(_PIECE))

    def box_of(self, window: Window) -> Rect:
        """Return the box to pass to `Step.digest` for a window."""
        return self.view.space.grown(self.view.box(window), TOUCH)

    def add_step(self, step: Step) -> None:
        if not (window := self.window_of(step)).empty:
            self._add(_Edit(step.index, window, step, step.margin(self.spacing)))

    def add_chunk(self, index: int, window: Window) -> None:
        """Make `window` of the source visible from step `index` on."""
        self._add(_Edit(index, window, None))

    def _add(self, edit: _Edit) -> None:
        self._windows.append(edit.window)
        self._edits.append(edit)
        self._count += 1

    def _plan(self, window: Window, first: int = 0) -> tuple[list[_Task], Window]:
        """Return the tasks, from edit `first` on, that compute `window`, and the source window they read."""
        tasks: list[_Task] = []
        box, candidates = None, self._meeting(window)
        while candidates and candidates[-1] >= first:
            position = candidates.pop()
            edit = self._edits[position]
            box = box or self.box_of(window)
            key = edit.step.digest(box) if edit.step else f"chunk {edit.window}"
            if key is None or (edit.step and edit.step.effect and not edit.step.effect.may_change(box)):
                continue
            part = window.clipped(edit.window)
            tasks.append(_Task(edit, part, key))
            if (wider := hull([window, part.grown(*edit.margin)])) != window:
                window, box, candidates = wider, None, self._windows.meeting(wider, position)
        return tasks[::-1], window

    def _meeting(self, window: Window) -> list[int]:
        """The positions of the edits that have samples in the window."""
        return self._windows.meeting(window, self._count)
