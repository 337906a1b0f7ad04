"""Every check that needs one tile and no other."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cook.errors import InputError, reading
from cook.runtime.tileset import decode_tile
from cook.tiling import Globe, TileId
from cook.verify import structure, tiles3d, volumes
from cook.verify.attributes import check_splats
from cook.verify.findings import Violation, Violations, count
from cook.verify.listing import Listing, check_extensions, check_row
from cook.verify.seams import Border, check_cliffs, check_copy, check_joins
from cook.verify.structure import cross_check
from cook.verify.topology import HalfEdges
from formats import quantized_mesh
from formats.errors import FormatError
from formats.quantized_mesh import Tile

if TYPE_CHECKING:
    from cook.verify.source import Reference


class TileResult(NamedTuple):
    violations: list[Violation]
    triangles: int = 0
    borders: tuple[Border, ...] = ()  # West, south, east, north; none if the tile cannot be read.


def check_lone_tile(path: Path, *, use_triangle: bool) -> Violations:
    """Check a tile that belongs to no tileset, so that its position and bound are unknown."""
    try:
        tile, data = _load(path)
    except InputError as error:
        yield Violation("decode", str(error))
        return
    mesh, is_local = HalfEdges(tile), ".qm" in path.name.lower()
    is_glb = path.suffix.lower() == ".glb"  # It has no horizon point, and may be of either tiling.
    yield from _check_decoded(tile, mesh)
    yield from () if is_glb else structure.check_encoding(tile, data)
    if not (is_local or is_glb):
        yield from volumes.check_horizon_alone(tile.header)
    yield from (violations := list(_check_shape(tile, mesh, holes=is_local or is_glb, welded=False)))
    if use_triangle and not violations:
        yield from cross_check(tile, mesh, np.empty(0, np.int64))


@dataclass(frozen=True)
class TileChecker:
    listing: Listing
    source: "Reference | None"
    use_triangle: bool

    @property
    def constrained(self) -> bool:
        """Whether the tiles may have edges and holes that only the source can account for."""
        return bool(self.listing.tileset.properties.get("constrained"))

    @property
    def checks_cliffs(self) -> bool:
        needs_source = self.constrained or self.listing.has_base
        return self.listing.ours and (self.source is not None or not needs_source)

    def check_copy(self, name: TileId) -> TileResult:
        """A tile from the base need only be whole, and still be the base's."""
        try:
            tile, data = _load(self.listing.tileset.path(name))
        except InputError as error:
            return TileResult([Violation("decode", str(error))])
        violations = list(check_row(row, tile, data)) if (row := self.listing.rows.get(name)) else []
        if self.source and self.source.base:
            violations += check_copy(self.source.base, name, data)
        return TileResult(violations, len(tile.triangles))

    def check(self, name: TileId) -> TileResult:
        listing, tileset = self.listing, self.listing.tileset
        try:
            tile, data = _load(tileset.path(name))
        except InputError as error:
            return TileResult([Violation("decode", str(error))])
        mesh = HalfEdges(tile)
        violations = [*_check_decoded(tile, mesh), *check_extensions(tile, tileset)]
        if tileset.tree:
            violations += tiles3d.check_glb(listing, tileset.tree, name, mesh, data)
        else:
            violations += structure.check_encoding(tile, data)
        if row := listing.rows.get(name):
            violations += check_row(row, tile, data)
        if not any(violation.check == "header" for violation in violations):
            violations += self._check_position(name, tile)
        listing.keep(name, tile)
        violations += self._check_mesh(name, tile, mesh)
        violations += check_splats(tileset, name, listing.splat_hashes.get(name, []))
        borders = tuple(Border.of(tile, mesh, side) for side in range(4))
        if listing.ours and not violations:
            violations += self._check_ground(name, tile, borders)
        return TileResult(violations, len(tile.triangles), borders)

    def _check_ground(self, name: TileId, tile: Tile, borders: tuple[Border, ...]) -> Violations:
        listing, source, tiling = self.listing, self.source, self.listing.tileset.tiling
        if not listing.below[name] and self.checks_cliffs:
            yield from check_cliffs(listing, source, name, borders)
        if source is None:
            return
        from cook.verify import attributes
        from cook.verify.between import Between

        yield from Between(source, listing, name).check()
        if source.base:
            yield from check_joins(listing, source.base, name, borders)
        if not listing.tileset.tree:
            yield from attributes.check_materials(source.terrain, tile, tiling.rect(name))
            if not source.base or (source.base.has_water and source.terrain.water):
                yield from attributes.check_water(source.terrain, tile, tiling.rect(name))

    def _check_position(self, name: TileId, tile: Tile) -> Violations:
        tiling = self.listing.tileset.tiling
        found = volumes.check_in_space(tile, tiling, tiling.rect(name), exact=self.listing.ours)
        is_glb = self.listing.tileset.tree is not None  # It has no sphere and no horizon point.
        yield from (one for one in found if not is_glb or one.check == "normals")
        if isinstance(tiling, Globe) and (bound := self.listing.bound(name)) is not None:
            yield from volumes.check_sag(tile, tiling.rect(name), bound)

    def _check_mesh(self, name: TileId, tile: Tile, mesh: HalfEdges) -> Violations:
        ours, tiling = self.listing.ours, self.listing.tileset.tiling
        is_whole = self.listing.tileset.is_whole_globe
        holes = not is_whole and (self.constrained or not ours or self.source is not None)
        violations = list(_check_shape(tile, mesh, holes=holes, welded=ours))
        yield from violations
        if violations or not (ours or self.use_triangle):
            return  # What follows means nothing on a mesh that folds or overlaps.
        suspects = mesh.not_delaunay()
        excused = suspects if self.constrained else suspects[:0]
        if ours and self.source:
            from cook.verify.between import Between
            from cook.verify.constraints import Constraints

            lines = Constraints(self.source, tile, mesh, tiling.rect(name), self.listing.below[name])
            yield from lines.check_lines()
            if self.listing.below[name] and len(outlines := lines.on_outlines()):
                yield from Between(self.source, self.listing, name).check_on_beds(outlines)
            yield from () if is_whole else lines.check_holes()
            excused = lines.among(suspects)
        if ours and len(unexplained := np.setdiff1d(suspects, excused, assume_unique=True)):
            where = "({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*mesh.segments(unexplained[:1])[0])
            message = f"{count(len(unexplained), 'edge')} neither Delaunay nor on a line, as {where}"
            yield Violation("delaunay", message, len(unexplained))
        if self.use_triangle:
            yield from cross_check(tile, mesh, excused)


def _load(path: Path) -> tuple[Tile, bytes]:
    """A tile with at least one triangle, and its file's bytes."""
    with reading(path.name):
        quantized_mesh.check_size(path.stat().st_size)
        if not path.is_file():
            raise FormatError("not a file")
        data = path.read_bytes()
        tile = decode_tile(path, data)
        if not len(tile.triangles):
            raise FormatError("it has no triangle")
    return tile, data


def _check_decoded(tile: Tile, mesh: HalfEdges) -> Violations:
    yield from structure.check_order(tile)
    yield from structure.check_edge_lists(tile, mesh)
    yield from volumes.check_header(tile.header)


def _check_shape(tile: Tile, mesh: HalfEdges, *, holes: bool, welded: bool) -> Violations:
    yield from structure.check_winding(mesh)
    yield from structure.check_coverage(tile, mesh, holes=holes, welded=welded)
