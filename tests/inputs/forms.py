"""One surface, saved in every form that is read.

Each writer takes a folder, and returns its file and the settings of its [[source]].
"""

import gzip
import json
import zipfile

import numpy as np
import rasterio.shutil
from PIL import Image
from rasterio.transform import Affine

from tests.inputs.support import UTM, ascii_of, at, colours, hills, save, save_image, vrt_of
from tests.system import WINDOWS

SURFACE = hills(33, 48)
LEVELS = SURFACE - 100
WIDE = (LEVELS * 257).astype(np.uint16)
RANGE = {"height_range": [100, 355]}
SHAPE = {"width": 48, "depth": 33}


def write(path, data):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def picture(path, pixels, mode=None):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(path)
    return path


def npy(path, array):
    np.save(path, array)
    return path


def document(folder):
    grid = {"version": 1, "name": "t", "width": 48, "depth": 33, "sizeX": 470, "sizeZ": 320}
    return write(folder / "t.json", json.dumps(grid | {"heights": SURFACE.ravel().tolist()}))


def converted(path, driver, dtype="float32"):
    rasterio.shutil.copy(save(path.with_name("master.tiff"), SURFACE, dtype=dtype), path, driver=driver)
    return path


def zipped(path, *files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, f"data/{file.name}")
        archive.writestr("data/about.xml", "<?xml version='1.0'?><metadata/>")
        archive.writestr(f"__MACOSX/data/._{files[0].name}", "litter")
    return path


def stating(**facts):
    return lambda file: [setattr(file, key, (value,)) for key, value in facts.items()]


def halves(folder):
    for name, half in zip("ab", np.hsplit(SURFACE, 2), strict=True):
        save(folder / f"{name}.tif", half, dtype="float32")
    return write(folder / "t.vrt", vrt_of("a.tif", "b.tif", width=24, height=33))


def with_world_file(folder):
    write(folder / "t.PGW", "10\r\n0\r\n0\r\n-10\r\n500000\r\n5000000\r\n")
    return picture(folder / "t.png", WIDE)


def ascii_grid(folder, corner="xllcenter 500000\nyllcenter 4999680", newline="\n"):
    return write(folder / "t.asc", ascii_of(SURFACE, corner).replace("\n", newline))


# Game heightmaps, whose samples are 10 m apart.
HEIGHTMAPS = {
    "png 8": lambda d: (picture(d / "t.png", LEVELS.astype(np.uint8)), RANGE),
    "png 16": lambda d: (picture(d / "t é 山.PNG", WIDE), RANGE),
    "png palette": lambda d: (picture(d / "t.png", LEVELS.astype(np.uint8), "P"), RANGE),
    "png grey as rgba": lambda d: (picture(d / "t.png", LEVELS.astype(np.uint8), "RGBA"), RANGE),
    "png 16 grey as rgb": lambda d: (save_image(d / "t.png", [WIDE] * 3), RANGE),
    "pgm": lambda d: (picture(d / "t.pgm", WIDE), RANGE),
    "tiff 8": lambda d: (picture(d / "t.tif", LEVELS.astype(np.uint8)), RANGE),
    "tiff 16": lambda d: (picture(d / "t.TIFF", WIDE), RANGE),
    "tiff 16 big-endian": lambda d: (save_image(d / "t.tif", WIDE, endianness="big"), RANGE),
    "tiff float": lambda d: (picture(d / "t.tif", SURFACE.astype(np.float32)), {}),
    "tiff fractions": lambda d: (save_image(d / "t.tif", LEVELS / 256), {"height_range": [100, 356]}),
    "r16": lambda d: (write(d / "t.r16", WIDE.astype("<u2").tobytes()), RANGE | SHAPE),
    "raw big-endian": lambda d: (
        write(d / "t.RAW", SURFACE.astype(">u2").tobytes()),
        {"byte_order": "big", "width": 48, "units": "m"},
    ),
    "raw 8": lambda d: (
        write(d / "t.raw", LEVELS.astype(np.uint8).tobytes()),
        RANGE | {"sample_type": "uint8", "depth": 33},
    ),
    "raw south first": lambda d: (write(d / "t.raw", WIDE[::-1].tobytes()), RANGE | SHAPE | {"flip": True}),
    "r32": lambda d: (write(d / "t.r32", SURFACE.astype("<f4").tobytes()), SHAPE),
    "r32 big-endian": lambda d: (
        write(d / "t.r32", SURFACE.astype(">f4").tobytes()),
        SHAPE | {"byte_order": "big"},
    ),
    "npy": lambda d: (npy(d / "t.npy", SURFACE), {}),
    "npy by columns": lambda d: (npy(d / "t.npy", np.asfortranarray(SURFACE.astype(">i2"))), {}),
    "npy with a channel": lambda d: (npy(d / "t.npy", WIDE[..., None]), RANGE),
    "terrain-rgb": lambda d: (
        save_image(d / "t.png", colours(SURFACE, "terrain-rgb")),
        {"encoding": "terrain-rgb"},
    ),
    "terrarium": lambda d: (
        save_image(d / "t.png", colours(SURFACE, "terrarium")),
        {"encoding": "terrarium"},
    ),
}

# DEMs, whose first sample lies at `support.SITE`.
DEMS = {
    "geotiff": lambda d: (save(d / ("a #1.TIF" if WINDOWS else "a #1?.TIF"), SURFACE, dtype="int16"), {}),
    "pixel is point": lambda d: (
        save(d / "t.tif", SURFACE, edit=lambda file: file.update_tags(AREA_OR_POINT="Point")),
        {},
    ),
    "south up": lambda d: (save(d / "t.tif", SURFACE[::-1], Affine(10, 0, 499_995, 0, 10, 4_999_675)), {}),
    "east first": lambda d: (
        save(d / "t.tif", SURFACE[:, ::-1], Affine(-10, 0, 500_475, 0, -10, 5_000_005)),
        {},
    ),
    "scale and offset": lambda d: (
        save(d / "t.tif", LEVELS * 4, dtype="uint16", edit=stating(scales=0.25, offsets=100)),
        {},
    ),
    "feet in the band": lambda d: (save(d / "t.tif", SURFACE / 0.3048, edit=stating(units="ft")), {}),
    "feet in the crs": lambda d: (save(d / "t.tif", SURFACE * 3937 / 1200, crs=f"{UTM}+6360"), {}),
    "centimetres": lambda d: (save(d / "t.tif", SURFACE * 100, dtype="int32"), {"units": "cm"}),
    "scaled by settings": lambda d: (
        save(d / "t.tif", LEVELS * 2),
        {"height_scale": 0.5, "height_offset": 100},
    ),
    "second band": lambda d: (save(d / "t.tif", [LEVELS, SURFACE]), {"band": 2}),
    "no crs": lambda d: (save(d / "t.tif", SURFACE, crs=None), {"crs": 32632}),
    "misplaced": lambda d: (save(d / "t.tif", SURFACE, at(499_000, 5_000_020, 10)), {"offset": [1000, -20]}),
    "cog": lambda d: (converted(d / "t.tif", "COG"), {}),
    "erdas": lambda d: (converted(d / "t.img", "HFA"), {}),
    "bil": lambda d: (converted(d / "t.bil", "EHdr", "int16"), {}),
    "envi": lambda d: (converted(d / "t.raw", "ENVI"), {}),
    "netcdf": lambda d: (converted(d / "t.nc", "netCDF"), {}),
    "geopackage": lambda d: (converted(d / "t.gpkg", "GPKG"), {}),
    "bag": lambda d: (converted(d / "t.bag", "BAG"), {"band": 1}),
    "usgs dem": lambda d: (converted(d / "t.dem", "USGSDEM", "int16"), {}),
    "xyz": lambda d: (converted(d / "t.xyz", "XYZ"), {"crs": UTM}),
    "ascii with prj": lambda d: (converted(d / "t.asc", "AAIGrid"), {}),
    "ascii by centre": lambda d: (ascii_grid(d), {"crs": UTM}),
    "ascii by corner": lambda d: (ascii_grid(d, "XLLCORNER 499995\nYLLCORNER 4999675", "\r\n"), {"crs": UTM}),
    "zipped ascii": lambda d: (zipped(d / "t.zip", converted(d / "t.asc", "AAIGrid"), d / "t.prj"), {}),
    "gzipped": lambda d: (write(d / "t.tif.gz", gzip.compress(save(d / "t.tif", SURFACE).read_bytes())), {}),
    "vrt": lambda d: (halves(d), {}),
    "world file": lambda d: (with_world_file(d), RANGE | {"crs": UTM}),
    "terrain-rgb geotiff": lambda d: (
        save(d / "t.tif", colours(SURFACE, "terrain-rgb")),
        {"encoding": "terrain-rgb"},
    ),
    "placed heightmap": lambda d: (
        npy(d / "t.npy", SURFACE),
        {"crs": UTM, "offset": [500_000, 5_000_000], "spacing": 10},
    ),
}
