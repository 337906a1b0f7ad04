"""Query a tileset or a source: the ground at points, and where rays meet it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError, reading
from cook.recipe.discover import StrPath, as_overrides
from cook.runtime.ground import GroundModel
from cook.runtime.opening import open_ground
from cook.runtime.surface import HeightSurface
from cook.runtime.tile_ground import TileGround
from cook.surface.geoid_record import sea_level
from cook.workspace import Workspace
from formats import points_csv
from formats.text import check_size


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
) -> Answers:
    """Answer for points (x, z), for those in a CSV `table`, and for rays (x, y, z, dx, dy, dz).

    `masks` names measures of a source to give at each point, such as "slope".
    For many points at once, `cook.runtime.HeightSurface` answers in arrays.
    """
    if not (len(at) or len(rays) or table):
        raise InputError("nothing to ask; give --at X,Z, --ray X,Y,Z,DX,DY,DZ or --points FILE")
    workspace = Workspace()
    ground = open_ground(Path(path), level, as_overrides(recipe, settings), workspace)
    surface, axes = HeightSurface(ground), ground.frame.axes
    stack = surface.with_decks()
    points = _rows(at, 2, "point")
    if table is not None:
        with reading(table):
            check_size(Path(table).stat().st_size)
            more = points_csv.decode(Path(table).read_bytes(), "z" if axes[1] == "z" else "y")
        points = np.vstack([points, np.reshape(more, (-1, 2))])
    if ground.frame.globe and len(wrong := points[np.abs(points[:, 1]) > 90]):
        raise InputError(
            f"{path}: is on the globe, where a point is LON,LAT, and {wrong[0, 1]:g} is no latitude"
        )
    hits = []
    if len(rays):
        origins, directions = np.hsplit(_rows(rays, 6, "ray"), 2)
        distances, ends = stack.ray(origins, directions)
        x, heights, z = ends.T
        on_each = [_describe(one, x, z, heights) for one in stack.surfaces]
        answers = [on_each[max(which, 0)][k] for k, which in enumerate(stack.which(x, z, heights))]
        hits = [
            one._replace(distance=_known(far)) for one, far in zip(answers, distances.tolist(), strict=True)
        ]
    x, z = points.T
    answers = _describe(surface, x, z, surface.height(x, z))
    if len(stack.surfaces) > 1:
        decks = np.sort(stack.heights(x, z)[:, 1:])
        answers = [
            answer._replace(decks=tuple(row[~np.isnan(row)].tolist()))
            for answer, row in zip(answers, decks, strict=True)
        ]
    if masks:
        answers = _with_masks(answers + hits, masks, ground, Path(path), workspace)
        answers, hits = answers[: len(x)], answers[len(x) :]
    if isinstance(ground, TileGround) and ground.frame.globe:
        geoid = ground.tileset.properties.get("geoid")
        answers, hits = _with_sea_level(answers, geoid), _with_sea_level(hits, geoid)
    return Answers(axes, answers, hits, workspace.warnings)


def _with_sea_level(answers: list[Answer], geoid: dict[str, Any] | None) -> list[Answer]:
    x, z, heights = np.array([answer[:3] for answer in answers], float).reshape(-1, 3).T
    above = heights - sea_level(geoid, x, z)
    return [
        one._replace(height_above_sea=_known(own)) for one, own in zip(answers, above.tolist(), strict=True)
    ]


def _with_masks(
    answers: list[Answer], names: Sequence[str], ground: GroundModel, path: Path, workspace: Workspace
) -> list[Answer]:
    from cook.runtime.masks import open_mask

    x, z, heights = np.array([answer[:3] for answer in answers], float).reshape(-1, 3).T
    known = ~np.isnan(heights)
    values = np.full((len(answers), len(names)), np.nan)
    for column, name in enumerate(names):
        mask = open_mask(name, ground, path, workspace)
        values[known, column] = mask(*ground.frame.from_query(x[known], z[known]))
    return [
        answer._replace(masks=dict(zip(names, map(_known, row), strict=True)))
        for answer, row in zip(answers, values.tolist(), strict=True)
    ]


def _rows(rows: Sequence[Sequence[float]], width: int, what: str) -> Floats:
    if any(np.shape(row) != (width,) for row in rows):
        raise InputError(f"each {what} is {width} numbers")
    return np.array(rows, float).reshape(-1, width)


def _describe(surface: HeightSurface, x: Floats, z: Floats, heights: Floats) -> list[Answer]:
    columns = (x, z, heights, surface.normal(x, z), surface.material(x, z), surface.physics_material(x, z))
    return [
        Answer(_known(x), _known(z), _known(height), None if np.isnan(normal[0]) else tuple(normal), *names)
        for x, z, height, normal, *names in zip(*(column.tolist() for column in columns), strict=True)
    ]


def _known(value: float) -> float | None:
    return value if value == value else None
