"""Makes surveys of a group's files: one of each file of faces, and one of all its points and lines."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources.archives import Member
from cook.sources.crs import WGS84, System, convert, describe
from cook.sources.georeference import choose_system
from cook.sources.grid import GeoTransform
from cook.sources.limits import MAX_SURVEY_CELLS, MAX_SURVEY_SIDE, check_height_limit
from cook.sources.scaling import unit_named
from cook.sources.settings import SourceGroup, setting
from cook.sources.sheet import Sheet
from cook.sources.surveys import linework
from cook.sources.surveys.clouds import Blocks, Cloud
from cook.sources.surveys.delaunay import SegmentsCross
from cook.sources.surveys.faces import from_faces, twice_areas
from cook.sources.surveys.files import SurveyFile, looks_like_degrees, open_table, read_survey_file
from cook.sources.surveys.linework import Shape
from cook.sources.surveys.outline import polygons_within
from cook.sources.surveys.survey import DensePages, PagedTin, Survey
from cook.sources.surveys.tin import NO_TIN, SAME_HEIGHT, SurveyTin
from cook.sources.surveys.triangulation import Spans, sparse_part
from cook.store import Arrays
from cook.workspace import Workspace, digest
from formats.text import show

_EDGE = 8  # Rounded spacings: the default `max_edge`.
_GAP = 100.0  # Metres: the default `max_gap`, which few buildings exceed.
_NEIGHBOURS = 64  # A point's spacing is that of so many round it, so that they are not all of one line.
_PROBED_BLOCKS, _PROBED_POINTS = 5, 200
_LEAST_CELLS = 64  # Across a survey, so that steps and exports have a grid to work on.


class _SurveySpace(NamedTuple):
    """The coordinates of a survey: those of its CRS, or else metres east and north."""

    system: System | None
    metres: Floats  # In a unit of x, and of y.

    @classmethod
    def at(cls, system: System | None, y: float) -> "_SurveySpace":
        unit = system.unit if system else 1.0
        if not (system and system.geographic):
            return cls(system, np.array([unit, unit]))
        cosine = max(math.cos(y / system.turn * 2 * math.pi), 0.01)
        stretch = round(4 / cosine) / 4  # Rounded, so that an edit seldom changes it.
        return cls(system, np.array([unit / stretch, unit]))

    def grid(self, spacing: float, area: float, group: SourceGroup) -> GeoTransform:
        """That of a survey with this spacing and area, in metres."""
        cell = group.spacing[0] if group.spacing else _rounded(min(spacing, math.sqrt(area) / _LEAST_CELLS))
        across, down = (cell / self.metres).tolist()
        return GeoTransform((0.0, 0.0), (across, 0.0), (0.0, -down), self.system.crs if self.system else None)


def _rounded(metres: float) -> float:
    """To a power of two, so that an edit seldom changes it. Round spacings are clear of the steps."""
    return 2.0 ** math.ceil(math.log2(max(0.88 * metres, 1 / 64)))


def open_surveys(
    members: Sequence[Member], tables: Sequence[Member], group: SourceGroup, workspace: Workspace
) -> tuple[list[Sheet], set[str]]:
    """Their sheets, and the settings that meant something. `offset` and `height_scale` are applied."""
    workspace.inputs.record(member.path for member in tables)
    files = [read_survey_file(member, group, workspace) for member in members]
    files += [open_table(member, group) for member in tables]
    hashes = {one.name: (workspace.inputs.hash(one.path), one.inside) for one in (*members, *tables)}
    systems = {file.name: _system(file, group, workspace) for file in files}
    files.sort(key=lambda file: (file.chunks is None, systems[file.name] is None))
    stated = next(filter(None, (systems[file.name] for file in files)), None)
    by_crs: dict[str | None, list[SurveyFile]] = defaultdict(list)
    sheets: list[Sheet] = []
    for file in files:
        system = systems[file.name] = systems[file.name] or _assumed_system(file, stated, workspace)
        file = _in_metres(file, system, group, workspace)
        if file.faces:
            sheets += _of_faces(file, system, group, workspace)
        elif file.chunks:
            by_crs[system and system.crs].append(file)
        else:  # Lines join the first points, whatever their CRS.
            crs = next(iter(by_crs), system and system.crs)
            by_crs[crs].append(_converted(file, system and system.crs, crs))
    for some in by_crs.values():
        sheets += _of_points(some, systems[some[0].name], hashes, group, workspace)
    applied = {"crs", "units", "spacing", *(key for file in files for key in file.applied)}
    return sheets, applied | ({"max_edge", "max_gap", "contour_interval"} if by_crs else set())


def _system(file: SurveyFile, group: SourceGroup, workspace: Workspace) -> System | None:
    system = choose_system(file.name, file.crs, group, lambda text: workspace.warn(f"{file.name}: {text}"))
    return describe(WGS84) if file.in_degrees and not (system and system.geographic) else system


def _assumed_system(file: SurveyFile, of_others: System | None, workspace: Workspace) -> System | None:
    if of_others:
        workspace.note(
            f"{file.name}: states no CRS, so it is taken to be in {of_others.name}, like the others"
        )
        return of_others
    advice = setting("crs", '"EPSG:CODE"')
    workspace.warn(
        f"{file.name}: states no CRS, so it is cooked as a game terrain, with z = −northing; "
        f"name one with {advice}"
    )
    return None


def _in_metres(
    file: SurveyFile, system: System | None, group: SourceGroup, workspace: Workspace
) -> SurveyFile:
    """The file in the survey's coordinates, with heights in metres. A cloud keeps its `height_unit`."""
    is_flat = not (system and system.geographic)
    unit = system.unit if system else 1.0
    scale = file.unit / unit if file.unit and is_flat else 1.0
    scale = 1.0 if math.isclose(scale, 1, rel_tol=1e-5) else scale  # The CRS knows best which foot it is.
    height_unit = file.height_unit or (system and system.height_unit)
    if group.units:
        height_unit = math.copysign(unit_named(group.units) or 1, height_unit or 1)
    elif not height_unit and is_flat and unit != 1:
        advice = setting("units", '"m"')
        workspace.note(
            f"{file.name}: its heights are taken to be in its CRS's unit, of {unit:.4g} m; else give {advice}"
        )
    height_unit = height_unit or (unit if is_flat else 1.0)
    height_unit *= 1 if group.height_scale is None else group.height_scale
    x, y = group.offset or (0, 0)
    shift = np.array([x, y if system else -y, 0])
    if chunks := file.chunks:
        return replace(
            file, height_unit=height_unit, chunks=partial(_shifted, chunks, shift) if x or y else chunks
        )

    def moved(points: Floats) -> Floats:
        if not np.isfinite(points).all():
            raise InputError(f"{file.name}: has a coordinate that is not a finite number")
        check_height_limit(points[..., 2] * height_unit, f"{file.name}: a point")
        return points * (scale, scale, height_unit) + shift

    faces = file.faces and file.faces._replace(corners=moved(file.faces.corners))
    return replace(file, faces=faces, shapes=_mapped(file.shapes, moved))


def _shifted(chunks: Callable[[], Iterator[Floats]], shift: Floats) -> Iterator[Floats]:
    return (chunk + shift for chunk in chunks())


def _mapped(shapes: list[Shape], change: Callable[[Floats], Floats]) -> list[Shape]:
    """The shapes with their points changed, all in one call."""
    if not shapes:
        return []
    ends = np.cumsum([len(shape.points) for shape in shapes])[:-1]
    parts = np.split(change(np.vstack([shape.points for shape in shapes])), ends)
    return [Shape(shape.label, part) for shape, part in zip(shapes, parts, strict=True)]


def _converted(file: SurveyFile, own: str | None, crs: str | None) -> SurveyFile:
    def converted(points: Floats) -> Floats:
        return np.column_stack([*convert(points[:, 0], points[:, 1], own, crs), points[:, 2]])

    return file if own == crs else replace(file, shapes=_mapped(file.shapes, converted))


def _of_faces(
    file: SurveyFile, system: System | None, group: SourceGroup, workspace: Workspace
) -> list[Sheet]:
    assert file.faces
    corners = file.faces.corners[..., :2]
    frame = _SurveySpace.at(system, corners[..., 1].mean())
    area = np.abs(twice_areas(corners[..., 0], corners[..., 1])).sum() / 2 * frame.metres.prod()
    transform = frame.grid(math.sqrt(2 * area / len(corners)), area, group)
    _check_extent(file.name, corners.reshape(-1, 2), frame, transform)
    tin, outline = from_faces(file.name, file.faces, transform, transform.across[0] * frame.metres[0])
    _check_area(file.name, outline)
    return Survey(_placed(transform), outline, tin, workspace).sheets(file.name, system)


def _of_points(
    files: list[SurveyFile],
    system: System | None,
    hashes: dict[str, Any],
    group: SourceGroup,
    workspace: Workspace,
) -> list[Sheet]:
    first, *others = sorted((file.name for file in files), key=os.path.basename)
    name = f"{first} and {len(others):,} more" if others else first
    how = group.classes, group.variable, group.nodata, group.offset, system is None
    clouds = [
        Cloud(file.name, digest(how, hashes[file.name]), file.chunks, file.height_unit or 0.0)
        for file in files
        if file.chunks
    ]
    blocks, shapes = Blocks(clouds, workspace), [shape for file in files for shape in file.shapes]
    drawn = np.vstack([np.empty((0, 2)), *(shape.points[:, :2] for shape in shapes)])
    if blocks.count + len(drawn) < 3:
        raise InputError(f"{name}: has fewer than three points with heights, so it has no ground")
    corners = np.vstack([drawn, blocks.boxes.reshape(-1, 2)])
    frame = _SurveySpace.at(system, float(np.median(corners[:, 1])))
    inputs = digest(blocks.key((-np.inf, -np.inf, np.inf, np.inf)), drawn, frame.metres)
    typical = workspace.store.fetch(f"spacing-{inputs}", lambda: _typical_spacing(blocks, drawn, frame))
    spacing, widest = typical["metres"].item(), (np.ptp(corners, axis=0) * frame.metres).max()
    transform = frame.grid(spacing, widest**2, group)
    _check_extent(name, corners, frame, transform)

    cell = transform.across[0] * frame.metres[0]
    max_edge, max_gap = (metres and metres / cell for metres in (group.max_edge, group.max_gap))
    spans = Spans(max_edge, max_gap, _EDGE * _rounded(spacing) / cell, _GAP / cell)
    lines = linework.prepare(shapes, transform, group.contour_interval)
    drawing = SurveyTin(lines.points, np.ones(len(lines.points), bool), NO_TIN.triangles, lines.segments)
    dense = DensePages(name, blocks, PagedTin(drawing, spans.halo), spans, transform, workspace.store)
    sparse, outline = _triangulate(dense, lines, workspace)
    _check_area(name, outline)
    is_loose = not len(lines.segments)
    return Survey(_placed(transform), outline, sparse, workspace, dense, is_loose).sheets(name, system)


def _triangulate(dense: DensePages, lines: linework.Linework, workspace: Workspace) -> tuple[SurveyTin, Any]:
    """Store the dense pages that are missing. Returns the sparse triangles, and the outline."""

    def compute() -> Arrays:
        rims = list(workspace.map("triangulating", DensePages.rim, dense, list(dense.keys.items())))
        sparse = sparse_part(lines, rims, dense.spans)
        outline = np.frombuffer(shapely.to_wkb(polygons_within(sparse.outer_sides)), np.uint8)
        counts = np.array([sparse.unheld + sum(int(rim.unheld) for rim in rims), sparse.lone])
        return sparse.tin.to_arrays() | {"outline": outline, "counts": counts}

    name, key = dense.name, digest(dense.transform.key, dense.keys, dense.spans, *lines)
    workspace.store.used.update(f"{kind}-{each}" for each in dense.keys.values() for kind in ("dense", "rim"))
    try:
        found = workspace.store.fetch(f"sparse-{key}", compute)
    except SegmentsCross:
        raise InputError(f"{name}: two of its lines run too close together to tell apart") from None
    unheld, lone = found["counts"].tolist()
    if unheld:
        cause = f"they are in one place with another but over {SAME_HEIGHT} m from its height"
        workspace.note(f"{name}: the bound is not held at {unheld:,} of its points, since {cause}")
    if lone:
        workspace.note(f"{name}: is without {lone:,} of its points, which are over `max_gap` from others")
    return SurveyTin.from_arrays(found), shapely.from_wkb(found["outline"].tobytes())


def _typical_spacing(blocks: Blocks, drawn: Floats, frame: _SurveySpace) -> Arrays:
    """Metres: the median over some points of the spacing round each."""
    from scipy.spatial import KDTree

    boxes = blocks.boxes[np.lexsort(blocks.boxes.T)][:: len(blocks.boxes) // _PROBED_BLOCKS + 1]
    sets = [blocks.points(box)[:, :2] for box in boxes]
    if len(drawn) > blocks.count:
        sets = [np.vstack([drawn, *sets])]
    found = []
    for points in sets:
        places = np.unique(points * frame.metres @ (1, 1j))
        points, count = np.column_stack([places.real, places.imag]), min(_NEIGHBOURS, places.size - 1)
        radii = KDTree(points).query(points[:: len(points) // _PROBED_POINTS + 1], [count + 1])[0]
        found.append(radii[:, 0] * math.sqrt(math.pi / max(count, 1)))
    return {"metres": np.array(np.median(np.concatenate(found)))}


def _check_extent(name: str, corners: Floats, frame: _SurveySpace, transform: GeoTransform) -> None:
    (west, south), (east, north), system = corners.min(axis=0), corners.max(axis=0), frame.system
    where = f"{name}: reaches from {west:.10g},{south:.10g} to {east:.10g},{north:.10g}"
    if system and system.geographic:
        if max(-south, north) > system.turn / 4 or max(-west, east) > system.turn:
            raise InputError(f"{where}, which cannot be degrees in {system.name}; correct its CRS")
    elif looks_like_degrees(corners):
        raise InputError(f"{where}, which looks like degrees; if so, give {setting('crs', show(WGS84))}")
    cell = transform.across[0] * frame.metres[0]
    if not (cells := (np.ptp(corners, axis=0) * frame.metres).max() / cell) <= MAX_SURVEY_SIDE:
        raise InputError(
            f"{where}, which is {cells:,.0f} times its spacing of {cell:g} m, and the limit is "
            f"{MAX_SURVEY_SIDE:,}; remove any stray point, give each site a [[source]], "
            f"or give a larger {setting('spacing', 'METRES')}"
        )


def _check_area(name: str, outline: Any) -> None:
    if not outline.area:
        raise InputError(
            f"{name}: has no ground: its points are in one line, or further apart than `max_gap`"
        )
    if outline.area > MAX_SURVEY_CELLS:
        raise InputError(
            f"{name}: covers {outline.area:,.0f} cells of its spacing, and the limit is "
            f"{MAX_SURVEY_CELLS:,}; give a larger {setting('spacing', 'METRES')}"
        )


def _placed(transform: GeoTransform) -> GeoTransform:
    """With no CRS a survey is a game's terrain, whose z runs south."""
    return transform if transform.crs else replace(transform, down=(0.0, -transform.down[1]))
