"""An asset's paint weights, computed by window. A world starts with those of its members."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cook.arrays import Bools, Bytes, Floats, Ints
from cook.editing.edited import EditedGrid
from cook.editing.ground import EditedSurface
from cook.editing.nearby import WindowIndex
from cook.editing.paint.step import BedArea, PaintStep
from cook.editing.paint.stored import StoredWeights
from cook.editing.paint.weights import FULL, blank
from cook.editing.roads.bed import SHOULDER
from cook.sources.cache import DECODED, Recent
from cook.sources.grid import Window
from cook.sources.pages import hull, moved
from cook.sources.sheet import Sheet, Stack
from cook.tiling import Rect
from cook.workspace import digest

_PAGE = 256  # Samples across a cached page. A tile asks for its weights several times.
_HASHED_PAGE = 64
_DIGESTS: Recent[str] = Recent(1 << 17)
_BLUR = 3  # Cells from a bed's edge within which interpolated weights differ from the exact ones.


class MemberPaint(NamedTuple):
    paint: "Paint | None"  # None for an asset of one material.
    layers: list[int]  # The world's index of each of its layers.


@dataclass(frozen=True)
class InheritedWeights:
    """Weights follow heights: each sample has the paint of the sheet that gives its height."""

    stacks: list[Stack | None]  # For each of the world's grids.
    members: dict[str, MemberPaint]  # By the name of their sheets.
    unpainted: MemberPaint  # For every other source.

    def write_into(self, weights: Bytes, source: int, window: Window) -> None:
        """Copy the members' weights in a window of one grid into its unpainted `weights`."""
        for sheet, part, own, (paint, layers) in self._overlaps(source, window):
            wins, target = ~np.isnan(sheet.read(part)), weights[:, *part.within(window)]
            target[:, wins] = 0
            for index, plane in zip(layers, paint.weights(0, own) if paint else [FULL], strict=True):
                np.copyto(target[index], plane, where=wins, casting="unsafe")

    def digest(self, source: int, window: Window) -> list[str]:
        return [
            digest(part, layers, paint and paint.digest(0, own))
            for _, part, own, (paint, layers) in self._overlaps(source, window)
        ]

    def _overlaps(self, source: int, window: Window) -> Iterator[tuple[Sheet, Window, Window, MemberPaint]]:
        """Yield each sheet in `window`, the winner last, with the overlap in both grids' indices."""
        if self.members and (stack := self.stacks[source]):
            for sheet, part in stack.meeting(window):
                own = moved(part, -sheet.shift[0], -sheet.shift[1])
                yield sheet, part, own, self.members.get(sheet.name, self.unpainted)


class Paint:
    """The layers, and their weights on each of the asset's grids. Picklable, and safe to share among threads.

    `source` is an index into `Asset.layers`. Samples with no ground are never painted.
    """

    def __init__(
        self,
        layers: list[dict[str, Any]],
        grids: Sequence[EditedGrid],
        paint_steps: Sequence[PaintStep],
        stored: StoredWeights,
        inherited: InheritedWeights,
        files: list[Path | None],
    ) -> None:
        self.layers = layers  # The table: `name`, `overlay` and the keys of a .vxlayer.
        self.files = files  # Each layer's .vxlayer, from which the names of its images start.
        self._inherited = inherited
        self.base = base_of(layers)
        self.grids, self.steps, self._stored = grids, list[PaintStep](), stored
        self._windows = [WindowIndex() for _ in grids]  # Those of the steps.
        self._variants: dict[tuple[int, ...], Paint] = {}
        self._original: Paint | None = None  # If this is a variant: the paint that it was made from...
        self._shared = 0  # ...and how many steps they share at the start.
        self._identity = uuid.uuid4()  # Keys its pages in the memory cache. Never written to disk.
        for paint_step in paint_steps:
            self.add_step(paint_step)

    @property
    def count(self) -> int:
        return len(self.steps)

    def add_step(self, paint_step: PaintStep) -> None:
        """Steps are added while the asset is opened; after that the paint is immutable."""
        for grid, windows in zip(self.grids, self._windows, strict=True):
            windows.append(paint_step.window_on(grid))
        self.steps.append(paint_step)

    def weights(self, source: int, window: Window, count: int | None = None) -> Bytes:
        """Any window, as a new array of [layers, rows, columns]: after the first `count` steps, or all."""
        count = self.count if count is None else count
        weights = blank(len(self.layers), self.base, window.shape)
        grid = self.grids[source]
        for page in window.clipped(grid.extent).squares(_PAGE):
            page = page.clipped(grid.extent)
            key = self._identity, count, source, page
            if (painted := DECODED.get(key)) is None:
                painted = self.compute(source, page, count)
                DECODED.put(key, painted, painted.nbytes)
            shared = page.clipped(window)
            weights[:, *shared.within(window)] = painted[:, *shared.within(page)]
        return weights

    @property
    def has_bed_paint(self) -> bool:
        return bool(self._exact_areas)

    @property
    def sharp_steps(self) -> list[PaintStep]:
        """The `along` steps whose edges no later step blurs."""
        return [self.steps[k] for k in self._exact_areas]

    @property
    def stored_layers(self) -> list[int]:
        return list(self._stored.layers)

    def member_layers(self, name: str) -> list[int]:
        """The index here of each layer of an asset that is a source."""
        return self._inherited.members.get(name, self._inherited.unpainted).layers

    def on_bed(self, step: PaintStep) -> "Paint":
        """The paint that holds in the area of one of the `sharp_steps`."""
        return self._variant((self.steps.index(step),))

    def near_bed_edges(self, x: Floats, y: Floats, metres: float) -> Bools:
        """Return which points are within `metres` of the edge of paint along a bed."""
        near = np.zeros(x.size, bool)
        for along in self._exact_areas.values():
            near |= along.near_outline(x, y, metres)
        return near

    def exact_variants(
        self, x: Floats, y: Floats, shoulder: float = SHOULDER
    ) -> Iterator[tuple["Paint", Ints]]:
        """Split points by the beds that they lie on. Yield each group with the paint to interpolate for it.

        Samples cannot hold the edge of a bed. So near one, a point takes its weights from a variant in which
        each `along` step paints either all the samples or none. Points within `shoulder` cells of
        a bed count as on it, so that the snapped vertices of its edges do.
        """
        areas = self._exact_areas
        if not areas:
            yield self, np.arange(x.size)
            return
        rest = np.ones(x.size, bool)
        spacings = EditedSurface(list(self.grids)).spacing_at(x, y)
        for spacing in np.unique(spacings):
            near = np.flatnonzero((spacings == spacing) & self.near_bed_edges(x, y, _BLUR * spacing))
            if not near.size:
                continue
            rest[near] = False
            at = x[near], y[near]
            on = np.array(
                [area.holds(*at) | area.near_outline(*at, shoulder * spacing) for area in areas.values()]
            )
            for pattern in np.unique(on, axis=1).T:
                yield self._variant(tuple(compress(areas, pattern))), near[(pattern == on.T).all(axis=1)]
        yield self, np.flatnonzero(rest)

    @cached_property
    def _exact_areas(self) -> dict[int, BedArea]:
        """The area of each `along` step, by its position, unless a later step blurs its layer."""
        last_blur = {step.layer: k for k, step in enumerate(self.steps) if step.function.margin}
        return {
            k: step.along
            for k, step in enumerate(self.steps)
            if step.along and k > last_blur.get(step.layer, -1)
        }

    def _variant(self, everywhere: tuple[int, ...]) -> "Paint":
        if everywhere not in self._variants:
            steps = [
                replace(step, along=None) if k in everywhere else step
                for k, step in enumerate(self.steps)
                if k in everywhere or k not in self._exact_areas
            ]
            variant = Paint(self.layers, self.grids, steps, self._stored, self._inherited, self.files)
            variant._original, variant._shared = self, min(self._exact_areas)
            self._variants[everywhere] = variant
        return self._variants[everywhere]

    def has_height(self, source: int, window: Window) -> Bools:
        """Return which samples have a height. No step changes that."""
        return ~np.isnan(self.grids[source].source.read(window))

    def compute(self, source: int, window: Window, count: int | None = None) -> Bytes:
        """Return the same weights as `weights`, bypassing the page cache."""
        tasks, held = self._plan(source, window, count)
        weights, ground = self._start(source, held), self.has_height(source, held)
        for paint_step, part in tasks:
            around = part.grown(paint_step.function.margin, paint_step.function.margin).within(held)
            paint_step.apply(self.grids[source], part, weights[:, *around], ground[around], self.base)
        return weights[:, *window.within(held)].copy()

    def _start(self, source: int, window: Window) -> Bytes:
        if self._original:
            return self._original.weights(source, window, self._shared)
        weights = blank(len(self.layers), self.base, window.shape)
        self._inherited.write_into(weights, source, window)
        self._stored.write_into(weights, window)
        return weights

    def digest(self, source: int, window: Window, count: int | None = None) -> str:
        """Return a hash that changes with the window's weights, and ignores steps that miss the window."""
        grid = self.grids[source]
        tasks, held = self._plan(source, window, count)
        steps = [paint_step.digest(grid, part) for paint_step, part in tasks]
        ground = grid.source.digest(held)
        start = self._stored.digest(held), *self._inherited.digest(source, held)
        return digest(len(self.layers), self.base, grid.view.key, steps, ground, *start)

    def digest_within(self, box: Rect, count: int) -> str:
        """Return a hash of every grid's weights in `box` after `count` steps, for a step that they mask.

        Paint depends on heights, which then depend on earlier paint. Remembering the hash of each page keeps
        that recursion from branching.
        """
        keys = []
        for source, grid in enumerate(self.grids):
            patches = grid.patches(grid.view.window(box).grown(1, 1).clipped(grid.extent))
            for page in sorted({page for patch in patches for page in patch.squares(_HASHED_PAGE)}):
                key = self._identity, count, source, page
                keys.append(_DIGESTS.get(key) or _DIGESTS.put(key, self.digest(source, page, count)))
        return digest(keys)

    def _plan(
        self, source: int, window: Window, count: int | None
    ) -> tuple[list[tuple[PaintStep, Window]], Window]:
        """Return the steps that affect `window`, each with its part, and the window they start from."""
        grid, index, tasks = self.grids[source], self._windows[source], []
        candidates = index.meeting(window, self.count if count is None else count)
        while candidates and candidates[-1] >= self._shared:
            position = candidates.pop()
            paint_step = self.steps[position]
            part = window.clipped(index.windows[position])
            if part.empty or not paint_step.affects(grid, part):
                continue
            tasks.append((paint_step, part))
            margin = paint_step.function.margin
            wider = hull([window, part.grown(margin, margin)])
            if wider != window:
                window, candidates = wider, index.meeting(wider, position)
        return tasks[::-1], window


def base_of(layers: list[dict[str, Any]]) -> list[int]:
    """The indices of the layers that are not overlays."""
    return [index for index, layer in enumerate(layers) if not layer["overlay"]]
