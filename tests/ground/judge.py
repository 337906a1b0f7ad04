"""What a client would show, worked out from the files with none of the cooker's or its reader's code."""

import json
import struct
from functools import cache

import numpy as np
import pyproj
import shapely


class Tiles:
    def __init__(self, folder):
        self.folder, self.layer = folder, json.loads((folder / "layer.json").read_text())
        self.ids = {
            (level, x, y)
            for level, ranges in enumerate(self.layer["available"])
            for one in ranges
            for x in range(one["startX"], one["endX"] + 1)
            for y in range(one["startY"], one["endY"] + 1)
        }
        self.leaves = sorted(self.ids - {(level - 1, x // 2, y // 2) for level, x, y in self.ids})
        self.globe = self.layer["projection"] != "local"
        self.bounds = (-180, -90, 180, 90) if self.globe else self.layer["bounds"]
        self.size = np.array((180, 180) if self.globe else self.layer["rootSize"], float)
        self.mesh = cache(self._mesh)

    def rect(self, tile):
        size = self.size / 2 ** tile[0]
        low = self.bounds[:2] + size * tile[1:]
        return (*low, *np.minimum(low + size, self.bounds[2:]))

    def _mesh(self, tile):
        """Rows of x, y and height, and triangles."""
        data = (self.folder / self.layer["tiles"][0].format(z=tile[0], x=tile[1], y=tile[2])).read_bytes()
        (low, high), (count,) = struct.unpack_from("<2f", data, 24), struct.unpack_from("<I", data, 88)
        zigzag = np.frombuffer(data, "<u2", 3 * count, 92).astype(int).reshape(3, -1)
        shares = np.cumsum((zigzag >> 1) ^ -(zigzag & 1), axis=1).T / 32767
        west, south, east, north = self.rect(tile)
        (triangles,) = struct.unpack_from("<I", data, at := 92 + 6 * count)
        codes = np.frombuffer(data, "<u2", 3 * triangles, at + 4).astype(int)
        indices = np.cumsum(codes == 0) - (codes == 0) - codes
        return (west, south, low) + shares * (east - west, north - south, high - low), indices.reshape(-1, 3)

    def heights_in(self, tile, x, y):
        vertices, triangles = self.mesh(tile)
        corners = vertices[triangles]
        tree = shapely.STRtree(shapely.polygons(corners[..., :2]))
        corners = corners[tree.nearest(shapely.points(x, y))]
        a, b, c = (corners[:, k, 0] - x + 1j * (corners[:, k, 1] - y) for k in range(3))
        weights = np.stack([(b.conj() * c).imag, (c.conj() * a).imag, (a.conj() * b).imag], axis=1)
        return (weights * corners[..., 2]).sum(axis=1) / weights.sum(axis=1)

    def deepest(self, x, y):
        """The heights of the deepest tile at each point."""
        x = (x + 180) % 360 - 180 if self.globe else x
        heights = np.full(x.size, np.nan)
        for level in reversed(range(len(self.layer["available"]))):
            cells = ((np.column_stack([x, y]) - self.bounds[:2]) // (self.size / 2**level)).astype(int)
            for cell in np.unique(cells[np.isnan(heights)], axis=0).tolist():
                if (level, *cell) in self.ids:
                    here = np.isnan(heights) & (cells == cell).all(axis=1)
                    heights[here] = self.heights_in((level, *cell), x[here], y[here])
        return heights

    def highest_cliff(self):
        """The largest difference across the border of any leaf, where both sides have ground."""
        along, nudge, sides = (np.arange(61) + 0.37) / 61, 1e-12 * self.size[0], []
        for west, south, east, north in map(self.rect, self.leaves):
            x, y, zero = west + (east - west) * along, south + (north - south) * along, 0 * along
            sides += [(zero + at, y, zero + nudge, zero) for at in (west, east)]
            sides += [(x, zero + at, zero, zero + nudge) for at in (south, north) if abs(at) != 90]
        x, y, dx, dy = np.hstack(sides)
        return np.nanmax(np.abs(self.deepest(x + dx, y + dy) - self.deepest(x - dx, y - dy)))


def to_degrees(crs, x, y):
    return pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)


def from_degrees(crs, x, y):
    return pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(x, y)
