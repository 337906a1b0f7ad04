"""Files to read, and ways to look at what was read."""

import warnings
from typing import NamedTuple

import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine

from cook.errors import InputError
from cook.sources.mosaic import Mosaic, open_mosaic
from cook.sources.settings import SourceGroup
from cook.workers import Threads
from cook.workspace import Workspace

UTM = "EPSG:32632"
WGS84 = "EPSG:4326"


def hills(rows, columns, seed=0):
    """Whole metres from 100 to 355, with no symmetry, so that any flip or shift shows."""
    row, column = np.mgrid[:rows, :columns]
    a, b, c = np.random.default_rng(seed).uniform(0, 6, 3)
    waves = np.sin(row / 9 + a) * np.cos(column / 13 + b) + np.sin((row + 2 * column) / 31 + c)
    return np.rint(100 + 255 * (waves - waves.min()) / np.ptp(waves))


def at(x, y, step):
    """The geotransform that puts the first sample at x, y."""
    return Affine(step, 0, x - step / 2, 0, -step, y + step / 2)


SITE = at(500_000, 5_000_000, 10)


def save(path, values, transform=SITE, crs=UTM, *, dtype=None, edit=None, driver="GTiff", **options):
    """Write [rows, columns] or [bands, rows, columns] through GDAL. `edit` is given the open dataset."""
    bands = np.asarray(values, dtype).reshape(-1, *np.shape(values)[-2:])
    count, height, width = bands.shape
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(
            path, "w", driver, width, height, count, crs, transform, bands.dtype, **options
        ) as file,
    ):
        file.write(bands)
        if edit:
            edit(file)
    return path


def save_image(path, values, **options):
    return save(
        path, values, None, None, driver="PNG" if path.suffix.lower() == ".png" else "GTiff", **options
    )


def colours(heights, encoding):
    packed = np.rint((heights + 10_000) * 10 if encoding == "terrain-rgb" else (heights + 32_768) * 256)
    return np.stack([packed.astype(int) >> shift & 255 for shift in (16, 8, 0)]).astype(np.uint8)


def vrt_of(*names, width=8, height=6, extra=""):
    """A VRT that lays files of that size side by side at `SITE`; None leaves a gap."""
    sources = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename><SourceBand>1</SourceBand>'
        f'<SrcRect xOff="0" yOff="0" xSize="{width}" ySize="{height}"/>'
        f'<DstRect xOff="{index * width}" yOff="0" xSize="{width}" ySize="{height}"/></SimpleSource>'
        for index, name in enumerate(names)
        if name
    )
    return (
        f'<VRTDataset rasterXSize="{width * len(names)}" rasterYSize="{height}"><SRS>{UTM}</SRS>'
        f"<GeoTransform>{', '.join(map(str, SITE.to_gdal()))}</GeoTransform>"
        f'<VRTRasterBand dataType="Float32" band="1">{sources}{extra}</VRTRasterBand></VRTDataset>'
    )


def ascii_of(values, corner="xllcenter 500000\nyllcenter 4000000", rest="cellsize 10"):
    rows, columns = values.shape
    body = "\n".join(" ".join(f"{value:.10g}" for value in row) for row in values)
    return f"ncols {columns}\nnrows {rows}\n{corner}\n{rest}\n{body}\n"


class Read(NamedTuple):
    mosaic: Mosaic
    workspace: Workspace

    @property
    def grid(self):
        return self.mosaic.layers[0].grid

    @property
    def heights(self):
        return self.grid.read(self.grid.extent)

    @property
    def first_position(self):
        """Where `heights[0, 0]` lies."""
        return self.grid.transform.position(self.grid.extent.left, self.grid.extent.top)

    @property
    def warnings(self):
        return "\n".join(self.workspace.warnings)


def group(*paths, **settings):
    return SourceGroup(files=[str(path) for path in paths], **settings)


def read_groups(*groups, workspace=None):
    workspace = workspace or Workspace(runner=Threads(1))
    return Read(open_mosaic(groups, workspace), workspace)


def read(*paths, **settings):
    return read_groups(group(*paths, **settings))


def refusal(path, **settings):
    """The message that `path` is refused with, which must name it."""
    with pytest.raises(InputError) as caught:
        read(path, **settings)
    assert path.name in str(caught.value)
    return str(caught.value)
