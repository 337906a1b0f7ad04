"""Surveys to read, as their software writes them."""

import json

import laspy
import numpy as np
import pyproj

from cook.recipe.discover import AssetSource, Overrides
from cook.runtime.opening import open_terrain
from cook.workers import Threads
from cook.workspace import Workspace

UTM = "EPSG:32632"
SITE = np.array([500_000.0, 5_000_000.0, 0.0])
LOCAL = {"tiling": "local"}


def rolling(x, y):
    return 100 + 3 * np.sin(x / 17) * np.cos(y / 23) + x / 50


def scattered(count, width, depth=None, seed=0, noise=0.03):
    """Rows of x, y and height from the site's corner, in whole millimetres."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, (width, depth or width), (count, 2)).T
    return np.column_stack([x, y, rolling(x, y) + random.normal(0, noise, count)]).round(3)


def save_las(path, points, classes=2, crs=UTM, withheld=False, version="1.4"):
    header = laspy.LasHeader(version=version, point_format=6 if version == "1.4" else 3)
    header.scales, header.offsets = [0.001] * 3, SITE
    if crs:
        header.add_crs(pyproj.CRS(crs))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = (points + SITE).T
    cloud.classification = np.broadcast_to(classes, len(points))
    cloud.withheld = np.broadcast_to(withheld, len(points))
    cloud.write(path)
    return path


def surface_xml(name, points, faces, invisible=()):
    rows = [f'<P id="{k + 1}">{y} {x} {z}</P>' for k, (x, y, z) in enumerate((points + SITE).tolist())]
    corners = [" ".join(str(corner + 1) for corner in face) for face in faces]
    sides = [f'<F i="{int(k in invisible)}">{text}</F>' for k, text in enumerate(corners)]
    definition = f"<Pnts>{''.join(rows)}</Pnts>\n<Faces>{''.join(sides)}</Faces>"
    return f'<Surface name="{name}"><Definition surfType="TIN">\n{definition}</Definition></Surface>'


def save_landxml(path, *surfaces, units='<Metric linearUnit="meter"/>', epsg=32632):
    path.write_text(
        '<?xml version="1.0"?>\n<LandXML xmlns="http://www.landxml.org/schema/LandXML-1.2">\n'
        f'<Units>{units}</Units><CoordinateSystem epsgCode="{epsg}"/>\n'
        f"<Surfaces>{''.join(surfaces)}</Surfaces></LandXML>\n",
        encoding="utf-8",
    )
    return path


def square(half, height, middle=50):
    return np.array(
        [(middle + half * x, middle + half * y, height) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    )


def terraces(*rings):
    """The points and faces between squares of (half a side, height), from the outside in."""
    faces = [(k, k + 1, k + 2, k + 3) for k in [4 * len(rings) - 4]]
    for first in range(0, 4 * len(rings) - 4, 4):
        faces += [(first + k, first + (k + 1) % 4, first + 4 + (k + 1) % 4, first + 4 + k) for k in range(4)]
    triangles = [triangle for a, b, c, d in faces for triangle in ((a, b, c), (a, c, d))]
    return np.vstack([square(*ring) for ring in rings]), triangles


def save_terraces(path, *rings):
    return save_landxml(path, surface_xml("design", *terraces(*rings)))


def save_features(path, *features, crs=UTM):
    """Each is a type of geometry, its coordinates from the site's corner, and its properties."""
    entries = []
    for kind, points, properties in features:
        points = np.array(points, float)
        geometry = {"type": kind, "coordinates": (points + SITE[: points.shape[-1]]).tolist()}
        entries.append({"type": "Feature", "properties": properties, "geometry": geometry})
    path.write_text(
        json.dumps({"type": "FeatureCollection", "crs": crs, "features": entries}), encoding="utf-8"
    )
    return path


def ring(radius, middle=(100, 100), count=60, stretch=1.0):
    angles = np.append(np.linspace(0, 2 * np.pi, count, endpoint=False), 0)
    return np.column_stack([stretch * np.cos(angles), np.sin(angles)]) * radius + middle


class Opened:
    """A source's own ground, asked from the site's corner."""

    def __init__(self, *paths, **settings):
        self.workspace = Workspace(runner=Threads(1))
        keys = (
            "tiles.tiling=local",
            *(f"source.{key}={json.dumps(value)}" for key, value in settings.items()),
        )
        self.terrain = open_terrain(AssetSource("site", paths), Overrides(settings=keys), self.workspace)

    def at(self, x, y):
        x, y = np.broadcast_arrays(np.atleast_1d(x), y)
        return self.terrain.heights(*self.terrain.projection.forward(x + SITE[0], y + SITE[1]))

    def samples(self):
        x, y, heights, *_ = self.terrain.samples(self.terrain.tiling.bounds)
        return ordered(np.column_stack([*self.terrain.to_own(x, y), heights]) - SITE)


def ordered(points):
    return points[np.lexsort(points.round(4).T)]
