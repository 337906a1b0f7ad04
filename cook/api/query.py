"""Query a tileset or a source: the ground at points, and where rays meet it."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from cook.api.caching import reusing
from cook.arrays import Floats, Ints
from cook.errors import InputError, reading, writing
from cook.recipe.discover import StrPath, as_overrides
from cook.runtime.ground import GroundModel
from cook.runtime.opening import open_ground
from cook.runtime.surface import HeightSurface
from cook.runtime.tileset_ground import TilesetGround
from cook.surface.geoid_record import sea_level
from cook.workspace import Workspace
from formats import points_csv

_BATCH = 1 << 17  # Points that are answered at once.


class Answer(NamedTuple):
    """The ground at one point. Where there is none, every field but x and z is None."""

    x: float | None  # None, with z, for a ray that misses.
    z: float | None
    height: float | None
    normal: tuple[float, float, float] | None  # Along x, up and z.
    material: str | None
    physics_material: str | None
    distance: float | None = None  # Metres along a ray.
    masks: dict[str, float | None] | None = None  # Those that were asked for.
    decks: tuple[float, ...] = ()  # The heights of the bridges at the point, lowest first.
    height_above_sea: float | None = None  # On a globe tileset, whose `height` is ellipsoidal.


class Answers(NamedTuple):
    axes: tuple[str, str]  # What x and z are here.
    points: list[Answer]  # Those of `at`, and then those of the table.
    rays: list[Answer]
    warnings: list[str]  # About the source.


class Batch(NamedTuple):
    """The fields of `Answer` as arrays, with NaN for None."""

    x: Floats
    z: Floats
    height: Floats
    normal: Floats  # [points, 3]
    names: list[tuple[str | None, str | None]]  # Materials, each with its physics material.
    material: Ints  # Indices into `names`.
    distance: Floats
    masks: dict[str, Floats]
    decks: Floats  # [points, surfaces of decks], lowest first.
    height_above_sea: Floats

    def answers(self) -> list[Answer]:
        normals = [None if x != x else (x, y, z) for x, y, z in zip(*self.normal.T.tolist(), strict=True)]
        materials, physics = np.array(self.names, object)[self.material].T.tolist()
        masks: list[dict[str, float | None] | None] = [None] * len(self.x)
        if self.masks:
            rows = zip(*map(_or_none, self.masks.values()), strict=True)
            masks = [dict(zip(self.masks, row, strict=True)) for row in rows]
        decks: list[tuple[float, ...]] = [()] * len(self.x)
        for point, deck in np.argwhere(~np.isnan(self.decks)).tolist():
            decks[point] += (float(self.decks[point, deck]),)
        x, z, height, distance, above_sea = map(
            _or_none, (self.x, self.z, self.height, self.distance, self.height_above_sea)
        )
        columns = x, z, height, normals, materials, physics, distance, masks, decks, above_sea
        return list(map(Answer._make, zip(*columns, strict=True)))


def query(
    path: StrPath,
    at: Sequence[Sequence[float]] = (),
    *,
    table: StrPath | None = None,
    rays: Sequence[Sequence[float]] = (),
    masks: Sequence[str] = (),
    level: int | None = None,
    recipe: StrPath | None = None,
    settings: Sequence[str] = (),
    cache_dir: StrPath | None = None,
) -> Answers:
    """Answer for points (x, z), for those in a CSV `table`, and for rays (x, y, z, dx, dy, dz).

    `masks` names measures of a source to give at each point, such as "slope".
    For many points at once, `cook.runtime.HeightSurface` answers in arrays.
    """
    with open_query(path, at, table, rays, masks, level, recipe, settings, cache_dir) as asked:
        return asked.answers()


@contextmanager
def open_query(
    path: StrPath,
    at: Sequence[Sequence[float]],
    table: StrPath | None,
    rays: Sequence[Sequence[float]],
    masks: Sequence[str],
    level: int | None,
    recipe: StrPath | None,
    settings: Sequence[str],
    cache_dir: StrPath | None,
) -> Iterator["Query"]:
    """`query`, to be answered in batches. All its input is checked before the first answer."""
    if not (len(at) or len(rays) or table):
        raise InputError("nothing to ask; give --at X,Z, --ray X,Y,Z,DX,DY,DZ or --points FILE")
    with reusing(cache_dir) as workspace, tempfile.SpooledTemporaryFile(16 * _BATCH) as spool:
        ground = open_ground(Path(path), level, as_overrides(recipe, settings), workspace)
        asked = Query(Path(path), ground, masks, workspace, spool)
        asked.add_points(_rows(at, 2, "point"))
        if table is not None:
            for points in _read_table(table, "z" if asked.axes[1] == "z" else "y"):
                asked.add_points(points)
        if len(rays):
            asked.cast(_rows(rays, 6, "ray"))
        yield asked


class Query:
    """Points wait in a temporary file, so that memory does not grow with their number."""

    def __init__(
        self, path: Path, ground: GroundModel, masks: Sequence[str], workspace: Workspace, spool: IO[bytes]
    ) -> None:
        self._path, self._ground, self._spool = path, ground, spool
        self._stack = HeightSurface(ground).with_decks()
        self.axes = ground.frame.axes
        self.warnings = workspace.warnings
        self.has_sea_level = isinstance(ground, TilesetGround) and ground.frame.globe
        self.hits: list[Batch] = []  # Where the rays end.
        self.masks = {}
        for name in dict.fromkeys(masks):
            from cook.runtime.masks import open_mask

            self.masks[name] = open_mask(name, ground, path, workspace)

    def add_points(self, points: Floats) -> None:
        if self._ground.frame.globe and len(wrong := points[np.abs(points[:, 1]) > 90]):
            raise InputError(
                f"{self._path}: is on the globe, where a point is LON,LAT, and {wrong[0, 1]:g} is no latitude"
            )
        with writing(tempfile.gettempdir()):
            self._spool.write(points.tobytes())

    def cast(self, rays: Floats) -> None:
        distances, ends = self._stack.ray(rays[:, :3], rays[:, 3:])
        x, heights, z = ends.T
        surfaces = np.maximum(self._stack.which(x, z, heights), 0)
        on_each = [self._describe(surface, x, z, heights) for surface in self._stack.surfaces]
        chosen = surfaces, np.arange(len(rays))
        first_name = np.cumsum([0] + [len(batch.names) for batch in on_each])[surfaces]
        self.hits.append(
            on_each[0]._replace(
                normal=np.array([batch.normal for batch in on_each])[chosen],
                names=[name for batch in on_each for name in batch.names],
                material=first_name + np.array([batch.material for batch in on_each])[chosen],
                distance=distances,
            )
        )

    def batches(self) -> Iterator[Batch]:
        """The answers for the points, in order."""
        surface = self._stack.surfaces[0]
        for x, z in self._points():
            yield self._describe(surface, x, z)._replace(decks=self._decks(x, z))

    def answers(self) -> Answers:
        points = [answer for batch in self.batches() for answer in batch.answers()]
        rays = [answer for batch in self.hits for answer in batch.answers()]
        return Answers(self.axes, points, rays, self.warnings)

    def most_decks(self) -> int:
        """The most bridges over any one of the points."""
        counts = (np.isfinite(self._decks(x, z)).sum(axis=1).max() for x, z in self._points())
        return int(max(counts, default=0))

    def _points(self) -> Iterator[Floats]:
        self._spool.seek(0)
        while data := self._spool.read(16 * _BATCH):
            yield np.frombuffer(data).reshape(-1, 2).T.copy()

    def _decks(self, x: Floats, z: Floats) -> Floats:
        heights = [deck.height(x, z) for deck in self._stack.surfaces[1:]]
        return np.sort(np.reshape(heights, (-1, len(x))).T)

    def _describe(
        self, surface: HeightSurface, x: Floats, z: Floats, hit_heights: Floats | None = None
    ) -> Batch:
        heights, normals, layers = surface.describe(x, z)
        heights = heights if hit_heights is None else hit_heights
        ground, known = self._ground, ~np.isnan(heights)
        unknown = np.full(len(x), np.nan)
        masks = {name: unknown.copy() for name in self.masks}
        for name, mask in self.masks.items():
            masks[name][known] = mask(*ground.frame.from_query(x[known], z[known]))
        above_sea = unknown
        if isinstance(ground, TilesetGround) and self.has_sea_level:
            above_sea = heights - sea_level(ground.tileset.properties.get("geoid"), x, z)
        names = list(zip(surface.by_layer("name"), surface.by_layer("physicsMaterial"), strict=True))
        material = layers % len(names)
        no_decks = np.empty((len(x), 0))
        return Batch(x, z, heights, normals, names, material, unknown, masks, no_decks, above_sea)


def _read_table(path: StrPath, second: str) -> Iterator[Floats]:
    with reading(path), ExitStack() as files:
        file: IO[bytes] = files.enter_context(open(path, "rb"))
        if not file.seekable():  # A pipe.
            pipe, file = file, files.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        yield from points_csv.read(file, second)


def _rows(rows: Sequence[Sequence[float]], width: int, what: str) -> Floats:
    try:
        return np.array(rows, float).reshape(len(rows), width)
    except ValueError:
        raise InputError(f"each {what} is {width} numbers") from None


def _or_none(values: Floats) -> list[float | None]:
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
