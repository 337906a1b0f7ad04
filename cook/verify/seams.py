"""Neighbours agree on their shared edge, wherever both have ground."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Bools, Bytes, Floats, Ints
from cook.verify.findings import Fault, RecipeErrors, count
from cook.verify.topology import Mesh
from cook.verify.volumes import height_step
from formats.quantized_mesh import Tile


class Border(NamedTuple):
    """One side of a tile, kept until its neighbour comes. It is read from u and v, not the edge lists."""

    places: Ints  # Ascending.
    heights: Floats
    normals: Bytes | None
    ground: Bools  # Entry i is for the stretch that ends at vertex i; one more follows the last vertex.
    step: float

    @classmethod
    def of(cls, tile: Tile, mesh: Mesh, side: int) -> "Border":
        along = mesh.u if side % 2 else mesh.v
        vertices = np.flatnonzero(mesh.on_side(side))
        places, first = np.unique(along[vertices], return_index=True)
        vertices = vertices[first]
        a, b = mesh.ends(mesh.open[mesh.along_side(side)])
        ground = np.zeros(len(places) + 1, np.bool_)
        ground[np.searchsorted(places, np.maximum(along[a], along[b]))] = True
        step = height_step(tile.header)
        normals = None if tile.normals is None else tile.normals[vertices]
        return cls(places, tile.header.min_height + tile.height[vertices] * step, normals, ground, step)


def check_seam(ours: Border, theirs: Border, neighbour: object, *, identical: bool) -> RecipeErrors:
    """Heights must meet within the larger height step. If `identical`, vertices and normals must be equal."""
    places = np.union1d(ours.places, theirs.places)
    shared = np.zeros(len(places), np.bool_)
    for beside in (places - 0.5, places + 0.5):
        shared |= (
            ours.ground[ours.places.searchsorted(beside)] & theirs.ground[theirs.places.searchsorted(beside)]
        )
    places = places[shared]
    if not len(places):
        return
    mine, other = (
        np.interp(places, ours.places, ours.heights),
        np.interp(places, theirs.places, theirs.heights),
    )
    gap, step = float(np.abs(mine - other).max()), max(ours.step, theirs.step)
    if gap > step + 1e-9:
        yield Fault("seams", f"a gap of {gap:.4g} m to {neighbour}; a height step is {step:.4g} m", gap)
    if not identical:
        return
    i = ours.places.searchsorted(places)
    j = theirs.places.searchsorted(places)
    if lone := int(np.count_nonzero(ours.places[i] != theirs.places[j])):
        yield Fault(
            "seams", f"{count(lone, 'vertex', 'vertices')} on one side only, facing {neighbour}", lone
        )
    elif ours.normals is not None and theirs.normals is not None:
        unlike = int(np.count_nonzero((ours.normals[i] != theirs.normals[j]).any(axis=1)))
        if unlike:
            yield Fault("seams", f"{count(unlike, 'normal')} unlike those of {neighbour}", unlike)
