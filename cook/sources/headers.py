"""Remember what GDAL says of each sheet of a mosaic, so that a later build opens only the changed files."""

from functools import partial
from pathlib import Path

import numpy as np

from cook.sources import damage, gdal
from cook.sources.archives import Member
from cook.sources.dem import GdalPixels
from cook.sources.grid import GeoTransform, Window
from cook.sources.offline import Guard
from cook.sources.raster import Raster
from cook.sources.settings import SourceGroup
from cook.store import StoredTable
from cook.workspace import Workspace, digest

_DRIVERS = ("GTiff", "AAIGrid", "SRTMHGT", "DTED", "HFA", "USGSDEM")
_PLAIN_FIELDS = ("key", "driver", "bits", "nodata", "scale", "offset", "unit", "lossy", "seek_cost")


class Headers:
    """The headers of a group's georeferenced rasters of one band, by the content of their files."""

    def __init__(self, folder: Path, group: SourceGroup, guard: Guard, workspace: Workspace) -> None:
        settings = group.model_dump(exclude={"files", "exclude"})
        self.table = StoredTable(workspace.store, f"headers-{digest(str(folder), settings, gdal.version())}")
        self._guard, self._inputs = guard, workspace.inputs

    def get(self, member: Member) -> Raster | None:
        if (header := self.table.get(self._key(member))) is None:
            return None
        (rows, columns), dtype, alone, has_mask, (origin, across, down), crs, *plain = header
        fields, name = dict(zip(_PLAIN_FIELDS, plain, strict=True)), member.name
        return Raster(
            name=name,
            shape=(rows, columns),
            dtype=np.dtype(dtype),
            pixels=GdalPixels(member.address, name, fields["key"], alone, 1, None, has_mask, None),
            areas=(Window(0, rows, 0, columns),),
            transform=GeoTransform(tuple(origin), tuple(across), tuple(down), crs and self.table.get(crs)),
            check=partial(damage.check_content, member, fields["driver"], (rows, columns)),
            **fields,
        )

    def put(self, member: Member, raster: Raster) -> None:
        """Keep the header of a raster as `open_dem` gave it, if `get` can make that raster again."""
        pixels, transform = raster.pixels, raster.transform
        if not (transform and raster.driver in _DRIVERS and isinstance(pixels, GdalPixels)):
            return
        if pixels.address != member.address or raster.colour or raster.band_count != 1:
            return
        if not set(raster.files) <= {member.path, *self._guard.beside(member.path)}:
            return
        if crs := transform.crs and digest(transform.crs):  # Its text is long, and most sheets share it.
            self.table.put(crs, transform.crs)
        position = transform.origin, transform.across, transform.down
        header = [raster.shape, raster.dtype.name, pixels.alone, pixels.has_mask, position, crs]
        self.table.put(self._key(member), header + [getattr(raster, name) for name in _PLAIN_FIELDS])

    def _key(self, member: Member) -> str:
        """Names count too: that of an SRTM file gives its position."""
        files = member.path, *self._guard.beside(member.path)
        return digest((member.inside, [(file.name, self._inputs.hash(file)) for file in files]))
