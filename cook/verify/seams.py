"""Check that neighbouring tiles agree on their shared edge, wherever both have ground."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Bools, Bytes, Floats, Ints
from cook.verify.findings import Violation, Violations, count
from cook.verify.topology import HalfEdges
from cook.verify.volumes import height_step
from formats.quantized_mesh import Tile


class Border(NamedTuple):
    """One side of a tile, kept until its neighbour is read. It is read from u and v, not the edge lists."""

    positions: Ints  # Ascending.
    heights: Floats
    normals: Bytes | None
    ground: Bools  # Entry i is for the stretch that ends at vertex i; one more follows the last vertex.
    step: float

    @classmethod
    def of(cls, tile: Tile, mesh: HalfEdges, side: int) -> "Border":
        along = mesh.u if side % 2 else mesh.v
        vertices = np.flatnonzero(mesh.on_side(side))
        positions, first = np.unique(along[vertices], return_index=True)
        vertices = vertices[first]
        a, b = mesh.ends(mesh.open[mesh.along_side(side)])
        ground = np.zeros(len(positions) + 1, np.bool_)
        ground[np.searchsorted(positions, np.maximum(along[a], along[b]))] = True
        step = height_step(tile.header)
        normals = None if tile.normals is None else tile.normals[vertices]
        return cls(positions, tile.header.min_height + tile.height[vertices] * step, normals, ground, step)


def check_seam(ours: Border, theirs: Border, neighbour: object, *, identical: bool) -> Violations:
    """Heights must meet within the larger height step. If `identical`, vertices and normals must be equal."""
    positions = np.union1d(ours.positions, theirs.positions)
    shared = np.zeros(len(positions), np.bool_)
    for beside in (positions - 0.5, positions + 0.5):
        shared |= (
            ours.ground[ours.positions.searchsorted(beside)]
            & theirs.ground[theirs.positions.searchsorted(beside)]
        )
    positions = positions[shared]
    if not len(positions):
        return
    mine, other = (
        np.interp(positions, ours.positions, ours.heights),
        np.interp(positions, theirs.positions, theirs.heights),
    )
    gap, step = float(np.abs(mine - other).max()), max(ours.step, theirs.step)
    if gap > step + 1e-9:
        yield Violation("seams", f"a gap of {gap:.4g} m to {neighbour}; a height step is {step:.4g} m", gap)
    if not identical:
        return
    i = ours.positions.searchsorted(positions)
    j = theirs.positions.searchsorted(positions)
    if lone := int(np.count_nonzero(ours.positions[i] != theirs.positions[j])):
        yield Violation("seams", f"{count(lone, 'vertex', 'vertices')} not shared with {neighbour}", lone)
    elif ours.normals is not None and theirs.normals is not None:
        unlike = int(np.count_nonzero((ours.normals[i] != theirs.normals[j]).any(axis=1)))
        if unlike:
            yield Violation("seams", f"{count(unlike, 'normal')} unlike those of {neighbour}", unlike)
