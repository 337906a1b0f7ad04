"""Lines and polygons, written in the recipe or read from a file, in the asset's own coordinates."""

import math
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import shapely
from pydantic import Field, model_validator

from cook.arrays import Bools, Floats, Ints, runs
from cook.editing.space import Space, known_crs
from cook.errors import InputError
from cook.inputs import Inputs
from cook.recipe.values import Crs, File, Flag, Points, Table, WrongKey
from cook.sources.crs import describe
from cook.sources.vectors import read_features
from formats import geojson
from formats.geojson import Feature

_CHORD_ERRORS = (0.005, 0.0005)  # Metres by which a flattened curve may stray: sideways, and in height.
_METRES = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}
_MOST_CHORDS = 4096  # For one cubic.

_MAX_DEVIATION = 1e-3  # Metres by which a segment may stray from where it runs in its own CRS.
_MOST_PARTS = 256  # Of one segment.


class NoArea(InputError):
    """Raised where polygons are expected and the shapes enclose no area."""


class Breakline(NamedTuple):
    """A line that the mesh must contain on its `levels` finest levels."""

    geometry: Any
    levels: int
    label: str


class Zone(NamedTuple):
    """An area with a smaller bound of its own on the finest level."""

    geometry: Any
    max_error: float


class Shapes(Table):
    """The keys of every table that gives lines or polygons."""

    points: Points | None = Field(
        None, description="Points as [x, z] or [x, z, height], in the asset's own coordinates."
    )
    bezier: Flag = Field(
        False, description="`points` are cubic Béziers: a start, then two handles and an end for each."
    )
    file: File | None = Field(
        None, description="A file of lines or polygons, such as GeoJSON, in place of `points`."
    )
    file_layer: str | None = Field(None, description="The layer to read from a file that has several.")
    where: str | None = Field(
        None, description='An SQL condition that features of `file` must pass, such as "lanes > 1".'
    )
    crs: Crs | None = Field(None, description="The CRS of `file` or `points`, if it is not the usual one.")

    @property
    def needs_shapes(self) -> bool:
        return True

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.points and self.file:
            raise ValueError("give `points` or `file`, not both")
        if self.needs_shapes and not (self.points or self.file):
            raise ValueError("`points` or `file` is missing")
        for key in ("file_layer", "where"):
            if getattr(self, key) is not None and not self.file:
                raise WrongKey(key, "it chooses features of a `file`, and there is none")
        count = len(self.points or ())
        if self.bezier and (count < 4 or count % 3 != 1):
            raise WrongKey("points", f"cubic Béziers take 4, 7, 10... `points`, found {count}")
        return self

    def features(self, space: Space, inputs: Inputs) -> list[Feature]:
        """Return the features in the asset's coordinates. `points` become one line."""
        if self.crs and not space.crs:
            raise InputError("`crs` needs a georeferenced terrain; give this one's shapes as x, z")
        if self.file:
            features = read_features(self.file, inputs, self.file_layer, self.where)
            return _converted(features, self.file, self.crs, space)
        points = np.array(self.points, dtype=float)
        crs = self.crs or space.crs
        if self.bezier:
            points = _flatten(points, Space(crs and known_crs(crs)))
        return [Feature("points", {}, lines=reproject([points], crs, space, ["points"]) if crs else [points])]

    def area(self, space: Space, inputs: Inputs) -> Any:
        """Return the union of the polygons."""
        features = self.features(space, inputs)
        area = shapely.union_all([polygon_of(rings) for each in features for rings in self.polygons_of(each)])
        if area.is_empty:
            raise NoArea(f"{self.file or 'points'}: expected a polygon that has an area, found none")
        return area

    def polygons_of(self, feature: Feature) -> list[list[Floats]]:
        """Return the rings of each of a feature's polygons. `points` and closed lines count as polygons."""
        closed = [[line] for line in feature.lines if self.points or (line[0] == line[-1])[:2].all()]
        return [rings for rings in feature.polygons + closed if len(rings[0]) > 2]


class SurveyedShapes(Shapes):
    """Shapes whose heights are used."""

    units: Literal["m", "ft", "us-ft"] | None = Field(
        None,
        description="The unit of their heights. Default: that of `crs` or of the file's CRS, else metres.",
    )

    def features(self, space: Space, inputs: Inputs) -> list[Feature]:
        """Return the features in the asset's coordinates, with their heights in metres."""
        features = super().features(space, inputs)
        crs = self.crs or (features[0].crs if features and space.crs else None)
        metres = _METRES[self.units] if self.units else _height_unit(crs)
        if metres != 1:
            for feature in features:
                for array in arrays_of(feature):
                    array[:, 2:] *= metres
        return features


def _height_unit(crs: str | None) -> float:
    """The metres in a unit of height: the vertical axis's if the CRS has one, else a projection's own."""
    if not (system := crs and describe(crs)):
        return 1
    return system.height_unit or (1 if system.geographic else system.unit)


def lines_of(feature: Feature) -> list[Floats]:
    """A feature's lines, and the rings of its polygons."""
    return [*feature.lines, *(ring for rings in feature.polygons for ring in rings)]


def without_repeats(line: Floats) -> Floats:
    return line[np.append(True, (line[1:, :2] != line[:-1, :2]).any(axis=1))]


def geometry_of(line: Floats) -> Any:
    """A line string, or a point if the line has no length."""
    line = without_repeats(line)[:, :2]
    return shapely.linestrings(line) if len(line) > 1 else shapely.points(line[0])


def polygon_of(rings: list[Floats]) -> Any:
    """A valid polygon, however the rings cross."""
    shell, *holes = (shapely.linearrings(np.vstack([ring, ring[:1]])[:, :2]) for ring in rings)
    return shapely.make_valid(shapely.Polygon(shell, holes), method="structure", keep_collapsed=False)


def _converted(features: list[Feature], path: Path, crs: str | None, space: Space) -> list[Feature]:
    arrays = [line for feature in features for line in arrays_of(feature)]
    if space.crs and arrays:
        labels = [f"{path}: {feature.label}" for feature in features for _ in arrays_of(feature)]
        converted = iter(reproject(arrays, crs or features[0].crs or "EPSG:4326", space, labels))
        for feature in features:
            for group in (feature.lines, *feature.polygons, feature.points):
                group[:] = islice(converted, len(group))
    return features


def arrays_of(feature: Feature) -> list[Floats]:
    """All its lines, rings and points."""
    return lines_of(feature) + feature.points


def _flatten(controls: Floats, space: Space) -> Floats:
    """A polyline along a chain of cubic Béziers."""
    pieces = [controls[:1]]
    for start in range(0, len(controls) - 1, 3):
        a, b, c, d = cubic = controls[start : start + 4]
        bends = 6 * np.diff(cubic, 2, axis=0)  # The second derivative at either end.
        sideways = np.hypot(*(bends[:, :2] * space.scale(a[1])).T).max() / _CHORD_ERRORS[0]
        upward = np.abs(bends[:, 2:]).max(initial=0) / _CHORD_ERRORS[1]
        chords = min(_MOST_CHORDS, 1 + int(math.sqrt(max(sideways, upward) / 8)))
        if chords * len(controls) // 3 > geojson.MAX_VERTICES:
            raise InputError(f"the curves need more than the limit of {geojson.MAX_VERTICES:,} vertices")
        t = np.arange(1, chords)[:, None] / chords
        pieces += [
            a + 3 * (1 - t) ** 2 * t * (b - a) + 3 * (1 - t) * t**2 * (c - a) + t**3 * (d - a),
            d[None],
        ]
    return np.concatenate(pieces)


def reproject(lines: list[Floats], crs: str, space: Space, labels: list[str]) -> list[Floats]:
    """Return `lines`, given in `crs`, in the asset's coordinates. Errors name a line by its label."""
    crs = known_crs(crs)
    owner: Ints = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    given = np.zeros((len(owner), 3))
    given[:, :2] = np.concatenate([line[:, :2] for line in lines])
    given[:, 2] = np.concatenate([line[:, -1] for line in lines])  # Dropped again where it is no height.

    def refuse(wrong: Bools, cause: str) -> None:
        if wrong.any():
            raise InputError(f"{labels[owner[wrong][0]]}: {given[wrong][0, :2].tolist()} {cause}")

    if turn := Space(crs).turn:
        implausible = (np.abs(given[:, 0]) > 2 * turn) | (np.abs(given[:, 1]) > 0.26 * turn)
        refuse(implausible, "is no longitude and latitude; if it is in another CRS, name that with `crs`")
    if crs != space.crs:
        given, owner = _subdivided(given, owner, crs, space)
    x, y = space.adopt(given[:, 0], given[:, 1], crs)
    refuse(np.isnan(x), "lies outside what the terrain's CRS maps")
    first = np.flatnonzero(np.diff(owner, prepend=-1))
    if space.turn:  # Shift each line by whole turns, keeping its longitudes continuous.
        own = given[:, 0] * (space.turn / turn) if turn else np.unwrap(x, period=space.turn)
        turns = np.round((x - own) / space.turn)
        x = x - space.turn * (turns - turns[first][owner])
        middles = (np.minimum.reduceat(x, first) + np.maximum.reduceat(x, first)) / 2
        x = x + space.turns_to_middle(middles)[owner]
    parts = np.split(np.column_stack([x, y, given[:, 2]]), first[1:])
    return [part[:, : line.shape[1]] for part, line in zip(parts, lines, strict=True)]


def _subdivided(points: Floats, owner: Ints, crs: str, space: Space) -> tuple[Floats, Ints]:
    """Add vertices to long segments, so that they stay straight in `crs` after reprojection."""
    steps = np.diff(points, axis=0, append=points[-1:]) * (np.diff(owner, append=-1) == 0)[:, None]
    xy = points + steps * np.array([0, 0.5, 1])[:, None, None]
    x, y = space.adopt(xy[..., 0], xy[..., 1], crs)
    dx, dy = (values[0] - 2 * values[1] + values[2] for values in (x, y))
    dx = dx - space.turn * np.round(dx / space.turn) if space.turn else dx
    kx, ky = space.scale(y[1])
    deviation = np.nan_to_num(np.hypot(dx * kx, dy * ky) / 2)
    parts = np.clip(np.ceil(np.sqrt(deviation / _MAX_DEVIATION)), 1, _MOST_PARTS).astype(np.intp)
    vertex, nth = runs(parts)
    return points[vertex] + steps[vertex] * (nth / parts[vertex])[:, None], owner[vertex]
