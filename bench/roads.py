"""Andorra's road network over SRTM and one sheet at 1 m: what it costs, and whether it can be driven."""

import json
from pathlib import Path

import numpy as np
import rasterio
import shapely
from pyproj import Transformer
from rasterio.warp import Resampling, reproject

from bench.harness import best, build, cook, show
from cook.arrays import Floats
from cook.runtime import HeightSurface

_UTM = "EPSG:25831"
_LANES = -2.5, 0, 2.5  # Metres to the left of the centre line.
_STRIDE = 0.1  # Metres.


def roads(data: Path, scratch: Path) -> None:
    srtm = f'[[source]]\nfiles = ["{data / "N42E001.tif"}"]\n'
    sheet = f'[[source]]\nfiles = ["{_write_sheet(data, scratch / "sheet.tif")}"]\n'
    network = f'[[steps]]\ntool = "corridor"\nwidth = 8\nfile = "{data / "andorra_roads.geojson"}"\n'
    recipe, out, runs = scratch / "andorra.toml", scratch / "out", []
    for text in (srtm + sheet, srtm + network, srtm + sheet + network):
        recipe.write_text(text)
        runs.append(best(lambda: build(recipe, out, "--jobs", 1)))
    plain, coarse, both = ([level["triangles"] for level in run.asset["levels"]] for run in runs)
    show("N42E001.tif and a sheet at 1 m: triangles", sum(plain))
    show("  with Andorra's roads", sum(both))
    show("    CPU time", runs[2].cpu / runs[0].cpu, "×", 3)
    show("    peak memory", runs[2].megabytes, "MB", 1000)
    level = len(coarse) - 1
    show(
        f"    level {level}: triangles against those without the sheet",
        both[level] / coarse[level],
        "×",
        1.5,
    )

    cook("verify", out, "--source", recipe)
    cook("export", recipe, "-o", lines := scratch / "lines.geojson")
    ground = HeightSurface.open(out)
    rises = np.concatenate([np.abs(np.diff(ground.height(*lane))) for lane in _lanes(lines)])
    show("    lanes", rises.size * _STRIDE / 1000, "km")
    show("    largest rise in 10 cm of lane", 100 * rises.max(), "cm")
    show("    rises over 3 cm", np.count_nonzero(rises > 0.03))


def _write_sheet(data: Path, path: Path) -> Path:
    """500 m of the capital, resampled from SRTM."""
    place = rasterio.Affine(1, 0, 379_000, 0, -1, 4_707_000)
    with (
        rasterio.open(data / "N42E001.tif") as srtm,
        rasterio.open(path, "w", "GTiff", 500, 500, 1, _UTM, place, "float32") as sheet,
    ):
        reproject(rasterio.band(srtm, 1), rasterio.band(sheet, 1), resampling=Resampling.cubic)
    return path


def _lanes(path: Path) -> list[Floats]:
    """Return the longitudes and latitudes along each lane of each road that is on the ground."""
    to_utm, lanes = Transformer.from_crs(4326, _UTM, always_xy=True), []
    for feature in json.loads(path.read_text())["features"]:
        if feature["properties"]["on_ground"]:
            line = shapely.linestrings(*to_utm.transform(*np.array(feature["geometry"]["coordinates"]).T[:2]))
            for lane in shapely.get_parts(shapely.offset_curve(line, _LANES)):
                lanes += [_strides(lane, to_utm)] if lane.length > 1 else []
    return lanes


def _strides(lane: shapely.LineString, to_utm: Transformer) -> Floats:
    """It starts and ends half a metre in, since snapping moves a bed's end."""
    corners = shapely.get_coordinates(lane)
    chainage = np.append(0, np.hypot(*np.diff(corners, axis=0).T).cumsum())
    along = np.arange(0.5, chainage[-1] - 0.5, _STRIDE)
    return np.array(
        to_utm.transform(*(np.interp(along, chainage, each) for each in corners.T), direction="INVERSE")
    )
