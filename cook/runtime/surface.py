"""Ground queries: height, normal, material and ray hits, over a function, an asset or a tileset."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cook.arrays import Array, Floats, Ints
from cook.errors import InputError
from cook.recipe.discover import as_overrides
from cook.runtime.frame import Frame
from cook.runtime.ground import EVERYWHERE, FunctionGround, GroundModel, call_on_arrays, cast_rays
from cook.runtime.tileset import Tileset
from cook.tiling import Rect

_REACH = 1e8  # Metres: enough for a ray from any orbit.
_UNBOUNDED_REACH = 1e4  # The default for a function with no bounds.


class Hit(NamedTuple):
    """Where rays met the ground. Both are NaN for a miss."""

    distance: Any  # Metres.
    point: Floats  # [..., 3]: x, height, z.


class HeightSurface:
    """Ground with one height at each x, z. Queries take numbers or arrays, which broadcast.

    x, z are a game terrain's own; easting, northing for a local DEM; and longitude, latitude on the globe.
    Vectors are x, up, z. A surface is safe to share among threads if its function is.
    """

    def __init__(
        self,
        height_at: Callable[[Any, Any], Any] | Tileset | GroundModel,
        *,
        bounds: Sequence[float] | None = None,
        step_m: float = 0.05,
        normal_at: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        """Wrap a tileset, or a function of two numbers or two arrays whose non-finite heights mean no ground.

        `bounds` is x0, z0, x1, z1, inclusive. Normals are differences over `step_m` metres to each side,
        unless `normal_at` gives them. A ray samples a function every `step_m` too.
        """
        if not 0 < step_m < np.inf:
            raise InputError(f"step_m must be a length above 0, not {step_m}")
        self._step, self._normal_at = step_m, normal_at
        self._ground = _as_ground(height_at, step_m)
        self._frame = self._ground.frame
        self._box = self._ground.box if bounds is None else _within(self._ground.box, self._frame, bounds)

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        *,
        level: int | None = None,
        recipe: str | os.PathLike[str] | None = None,
        settings: Sequence[str] = (),
        **options: Any,
    ) -> "HeightSurface":
        """The ground of a tileset, down to `level`, or of any source with its recipe applied."""
        from cook.runtime.opening import open_ground

        return cls(open_ground(Path(path), level, as_overrides(recipe, settings)), **options)

    def with_decks(self) -> "SurfaceStack":
        """This surface, and then the decks of its bridges: one surface, or more where bridges cross."""
        if not self._ground.decks:
            return SurfaceStack([self])
        from cook.runtime.decks import stacked_decks

        decks = stacked_decks(self._ground.decks, self._ground)
        return SurfaceStack([self, *(HeightSurface(deck, step_m=self._step) for deck in decks)])

    def height(self, x: ArrayLike, z: ArrayLike) -> Any:
        """Metres; NaN where there is no ground."""
        return self._evaluate(self._ground.heights, np.nan, x, z)

    def normal(self, x: ArrayLike, z: ArrayLike) -> Floats:
        """[..., 3] unit vectors; NaN where there is no ground. Beside a hole, the difference is one-sided."""
        x, z = np.broadcast_arrays(np.asarray(x, float), np.asarray(z, float))
        return self._heights_and_normals(x.ravel(), z.ravel())[1].reshape(*x.shape, 3)

    def describe(self, x: Floats, z: Floats) -> tuple[Floats, Floats, Ints]:
        """The `height`, `normal` and `layer` at flat arrays of points, more quickly than each alone."""
        heights, normals = self._heights_and_normals(x, z)
        if len(self._ground.layers) > 1:
            return heights, normals, self.layer(x, z)
        return heights, normals, np.where(np.isnan(heights), -1, 0)

    def band(self, x: ArrayLike, z: ArrayLike, low: ArrayLike, high: ArrayLike) -> Any:
        """The height where low ≤ height < high; NaN elsewhere."""
        heights = self.height(x, z)
        return np.where((heights >= low) & (heights < high), heights, np.nan)[()]

    def layer(self, x: ArrayLike, z: ArrayLike) -> Any:
        """The index of the layer that is the ground; −1 where there is no ground."""
        return self._evaluate(self._ground.materials, -1, x, z)

    def material(self, x: ArrayLike, z: ArrayLike) -> Any:
        """The name of that layer, or the material of a terrain without layers; None where there is none."""
        return self.by_layer("name")[self.layer(x, z)]

    def physics_material(self, x: ArrayLike, z: ArrayLike) -> Any:
        """That layer's `physicsMaterial`; None where there is none."""
        return self.by_layer("physicsMaterial")[self.layer(x, z)]

    def by_layer(self, key: str) -> Array:
        """A property of the layers, to be indexed by `layer`; None where there is none."""
        values = np.full(257, None)  # A tile may name any layer up to 255, and −1 takes the last.
        for index, layer in enumerate(self._ground.layers[:256]):
            values[index] = layer.get(key) or None
        return values

    def ray(self, origin: ArrayLike, direction: ArrayLike, reach: float | None = None) -> Hit:
        """Where rays first meet the ground, from above or below, within `reach` metres.

        `origin` is [..., 3]: x, height, z. `direction` is in metres along x, up and z, and of any length.
        """
        origin, direction = np.asarray(origin, float), np.asarray(direction, float)
        if origin.shape[-1:] != (3,) or direction.shape[-1:] != (3,):
            raise InputError("a ray's origin and direction have three numbers each: x, up and z")
        origin, direction = np.broadcast_arrays(origin, direction)
        largest = np.abs(direction).max(axis=-1, keepdims=True)
        if not (np.isfinite(origin).all() and np.isfinite(largest).all() and largest.all()):
            raise InputError("a ray needs a finite origin, and a finite direction that is not zero")
        if self._frame.globe and (np.abs(origin[..., 2]) > 90).any():
            raise InputError("a ray starts at longitude, height, latitude, and latitudes lie within ±90")
        if reach is None:
            reach = _UNBOUNDED_REACH if self._box == EVERYWHERE else _REACH
        if not reach > 0:
            raise InputError(f"a ray's reach must be above 0 metres, not {reach}")
        units = direction / largest
        units = (units / np.linalg.norm(units, axis=-1, keepdims=True)).reshape(-1, 3)
        distances, points = cast_rays(
            self._ground, self._box, origin.reshape(-1, 3), units, min(reach, _REACH)
        )
        return Hit(distances.reshape(origin.shape[:-1])[()], points.reshape(origin.shape))

    def _evaluate(
        self, query: Callable[[Floats, Floats], Array], nothing: float, x: ArrayLike, z: ArrayLike
    ) -> Any:
        x, z = np.broadcast_arrays(np.asarray(x, float), np.asarray(z, float))
        east, north = self._frame.from_query(x.ravel(), z.ravel())
        box = _with_slack(self._box) if self._box == self._ground.box else self._box
        inside = box.holds(east, north)
        if x.size and inside.all():
            return query(east, north).reshape(x.shape)[()]
        answers = np.full(x.size, nothing)
        if inside.any():
            answers[inside] = query(east[inside], north[inside])
        return answers.reshape(x.shape)[()]

    def _heights_and_normals(self, x: Floats, z: Floats) -> tuple[Floats, Floats]:
        normals = np.full((len(x), 3), np.nan)
        if self._normal_at is not None:
            heights = self.height(x, z)
            if (known := ~np.isnan(heights)).any():
                normals[known] = _call_for_vectors(self._normal_at, x[known], z[known])
            return heights, normals
        with np.errstate(invalid="ignore"):
            dx, dz = self._step / np.maximum(np.abs(self._frame.metres(z)), self._step)
        # Each point is asked for beside its four neighbours, whose triangles are then in the CPU's cache.
        xs, zs = np.column_stack([x, x - dx, x + dx, x, x]), np.column_stack([z, z, z, z - dz, z + dz])
        heights = self.height(xs, zs)
        known = np.flatnonzero(~np.isnan(heights[:, 0]))
        x, z, dx, dz = x[known], z[known], dx[known], dz[known]
        middle, west, east, before, after = heights.take(known, axis=0).T
        along_x = self._slope((x - dx, z), (x + dx, z), west, middle, east)
        along_z = self._slope((x, z - dz), (x, z + dz), before, middle, after)
        length = np.sqrt(along_x * along_x + 1 + along_z * along_z)
        normals[known] = np.column_stack([(0 - along_x) / length, 1 / length, (0 - along_z) / length])
        return heights[:, 0].copy(), normals

    def _slope(
        self,
        start: tuple[Floats, Floats],
        end: tuple[Floats, Floats],
        before: Floats,
        middle: Floats,
        after: Floats,
    ) -> Floats:
        """The rise for each metre from `start` to `end`, given the heights there and between."""
        sides = 2 - np.isnan(before).astype(int) - np.isnan(after)
        rise = np.where(np.isnan(after), middle, after) - np.where(np.isnan(before), middle, before)
        jumps = self._ground.jumps(*(np.array(self._frame.from_query(*points)) for points in (start, end)))
        return np.where(sides == 2, rise - jumps, rise) / (self._step * np.maximum(sides, 1))


class SurfaceStack:
    """Surfaces over one another, such as a bridge deck and the road under it."""

    def __init__(self, surfaces: Sequence[HeightSurface]) -> None:
        if not surfaces:
            raise InputError("a stack needs at least one surface")
        self.surfaces = tuple(surfaces)

    def heights(self, x: ArrayLike, z: ArrayLike) -> Floats:
        """[..., surfaces]: every surface's height; NaN where it has no ground."""
        return np.stack([surface.height(x, z) for surface in self.surfaces], axis=-1)

    def height(self, x: ArrayLike, z: ArrayLike, y: ArrayLike) -> Any:
        """The height nearest to the caller's own `y`. Ties go to the lower."""
        return self.band(x, z, -np.inf, np.inf, y)

    def band(self, x: ArrayLike, z: ArrayLike, low: ArrayLike, high: ArrayLike, y: ArrayLike) -> Any:
        """`height`, among the surfaces with low ≤ height < high."""
        return self._nearest([surface.band(x, z, low, high) for surface in self.surfaces], y)[1]

    def which(self, x: ArrayLike, z: ArrayLike, y: ArrayLike) -> Any:
        """The index of the surface that `height` chooses, to ask for its normal or material; −1 for none."""
        return self._nearest([surface.height(x, z) for surface in self.surfaces], y)[0]

    def ray(self, origin: ArrayLike, direction: ArrayLike, reach: float | None = None) -> Hit:
        """The first hit on any surface."""
        distance, point = self.surfaces[0].ray(origin, direction, reach)
        for surface in self.surfaces[1:]:
            other = surface.ray(origin, direction, reach)
            nearer = np.isnan(distance) | (other.distance < distance)
            distance, point = (
                np.fmin(distance, other.distance),
                np.where(nearer[..., None], other.point, point),
            )
        return Hit(distance, point)

    @staticmethod
    def _nearest(heights: list[Floats], y: ArrayLike) -> tuple[Any, Any]:
        y = np.asarray(y, float)
        which, best = np.array(-1), np.array(np.nan)
        for index, height in enumerate(heights):
            gap, least = np.abs(height - y), np.abs(best - y)
            better = (np.isnan(best) & ~np.isnan(gap)) | (gap < least) | ((gap == least) & (height < best))
            which, best = np.where(better, index, which), np.where(better, height, best)
        return which[()], best[()]


def _as_ground(thing: Callable[[Any, Any], Any] | Tileset | GroundModel, step: float) -> GroundModel:
    if isinstance(thing, Tileset):
        from cook.runtime.tileset_ground import TilesetGround

        return TilesetGround(thing)
    if isinstance(thing, GroundModel):
        return thing
    if not callable(thing):
        raise InputError(
            f"expected a function or a Tileset, found {thing!r:.60}; HeightSurface.open takes a path"
        )
    return FunctionGround(thing, step)


def _within(box: Rect, frame: Frame, bounds: Sequence[float]) -> Rect:
    """The part of `box` inside the x0, z0, x1, z1 of a caller."""
    if len(bounds) != 4 or np.isnan(bounds).any():
        raise InputError(f"bounds are four numbers, x0, z0, x1 and z1, not {bounds}")
    x, y = np.sort(frame.from_query(np.array(bounds[::2], float), np.array(bounds[1::2], float)))
    return Rect(max(x[0], box.west), max(y[0], box.south), min(x[1], box.east), min(y[1], box.north))


def _with_slack(box: Rect) -> Rect:
    """The box, grown by the rounding error of a position computed from a sample's index."""
    largest = np.finfo(float).max
    return Rect(*np.clip(box.grown(1e-10 * box.width, 1e-10 * box.height), -largest, largest))


def _call_for_vectors(function: Callable[[Any, Any], Any], x: Floats, z: Floats) -> Floats:
    """A function may give a tuple of three components, each a number or an array, or rows of three."""

    def as_rows(x: Any, z: Any) -> Any:
        result = function(x, z)
        return np.stack(np.broadcast_arrays(*result), axis=-1) if isinstance(result, tuple | list) else result

    return call_on_arrays(as_rows, x, z)
