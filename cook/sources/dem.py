"""Open what GDAL reads: DEMs, and heightmaps saved as images."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cook.arrays import Bytes
from cook.errors import InputError
from cook.sources import damage, esri, gdal, netcdf
from cook.sources.archives import Member
from cook.sources.crs import WGS84
from cook.sources.grid import GeoTransform, Window
from cook.sources.limits import MAX_BLOCK_BYTES
from cook.sources.offline import Guard
from cook.sources.raster import PixelValues, Raster
from cook.sources.settings import SourceGroup, setting
from cook.workspace import Workspace, digest
from formats.vrt import Rectangle

_SEQUENTIAL = ("PNG", "JPEG", "GIF", "AAIGrid", "GSAG", "ZMap", "GXF")
_DATA_TYPES = {"complex_int16": "complex64"}  # Those that numpy has no name for.


@dataclass(frozen=True)
class GdalPixels:
    address: str
    name: str
    key: str
    alone: bool
    bands: int | tuple[int, int, int]
    alpha: int | None  # A band that is 0 where there is no data...
    has_mask: bool  # ...or a mask that is.
    palette: Bytes | None  # [red green blue alpha, 256]

    def read(self, window: Window) -> PixelValues:
        ranges = window[:2], window[2:]
        with gdal.dataset(self.address, self.name, self.key, self.alone) as dataset:
            values = dataset.read(self.bands, window=ranges)
            if self.palette is not None:
                return PixelValues(self.palette[:3, values], self.palette[3, values] == 0)
            if self.alpha:
                return PixelValues(values, dataset.read(self.alpha, window=ranges) == 0)
            if self.has_mask:
                return PixelValues(values, dataset.read_masks(int(np.min(self.bands)), window=ranges) == 0)
        return PixelValues(values)


@dataclass(frozen=True)
class _RasterFiles:
    """What is known of a raster before GDAL opens it."""

    member: Member
    files: list[Path]  # Its own file, then its side files and a VRT's sources.
    covered: list[Rectangle] | None  # The parts of a VRT that have sources.

    @property
    def alone(self) -> bool:
        """Whether it is known to have no side files."""
        return len(self.files) == 1 and self.files[0].suffix.lower() in (".tif", ".tiff", ".hgt")


def open_dem(member: Member, group: SourceGroup, guard: Guard, workspace: Workspace) -> Raster:
    files, described = guard.admit(member.path), guard.description(member.path)
    source = _RasterFiles(member, files, described.covered if described else None)
    with gdal.dataset(member.address, member.name, alone=source.alone) as dataset:
        address = None if dataset.count else _choose_variable(dataset, member.name, group)
        if address is None:
            raster, tags = _describe(dataset, source, group, workspace)
    if address is not None:
        with gdal.dataset(address, member.name) as dataset:
            raster, tags = _describe(dataset, source, group, workspace)
    if raster.driver == "netCDF":
        return netcdf.with_cf(raster, member.address, tags, group)
    if raster.driver == "EHdr" and (header := guard.side_file(member, ".hdr")):
        return esri.with_hdr(raster, header, group)
    if raster.driver == "Terragen" and (own := raster.transform):
        # GDAL returns the north row first, with a geotransform that says the opposite.
        return replace(raster, transform=None, spacing=(abs(own.across[0]), abs(own.down[1])))
    return _with_vrt_effects(raster, files, guard, workspace) if described else raster


def _with_vrt_effects(raster: Raster, files: list[Path], guard: Guard, workspace: Workspace) -> Raster:
    """Note a VRT that resamples, mark it as lossy if it alters values, and check its sources of text."""
    if methods := sorted({method for file in files for method in guard.resampling.get(file, ())}):
        workspace.note(
            f"{raster.name}: GDAL resamples its sources ({', '.join(methods)}), so the error bound holds "
            "against the resampled heights; to avoid that, name the sources themselves, in any CRS"
        )
    causes = [guard.lossy[file] for file in files if file in guard.lossy]
    causes += [f"{method} resampling" for method in methods if not method.startswith(("near", "mode"))]
    texts = [guard.texts[file] for file in files if file in guard.texts]
    check = partial(damage.check_sources, raster.name, texts)
    return replace(raster, lossy=next(iter(causes), None), check=check)


def _choose_variable(dataset: Any, name: str, group: SourceGroup) -> str:
    """The address of the chosen grid, in a file that holds several."""
    addresses = [value for key, value in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    variables = {address.rpartition(":")[2].lstrip("/"): address for address in addresses}
    if not variables:
        raise InputError(f"{name}: holds no raster")
    if group.variable not in variables:
        choice = setting("variable", f'"{min(variables)}"')
        raise InputError(
            f"{name}: holds the grids {', '.join(sorted(variables))}; choose one, as in {choice}"
        )
    return variables[group.variable]


def _describe(
    dataset: Any, source: _RasterFiles, group: SourceGroup, workspace: Workspace
) -> tuple[Raster, dict[str, str]]:
    """The raster, and the metadata of the file and its band."""
    name, files, covered = source.member.name, source.files, source.covered
    bands = _choose_bands(dataset, name, group, workspace)
    first = int(np.min(bands)) - 1
    dtype = np.dtype(_DATA_TYPES.get(dataset.dtypes[first], dataset.dtypes[first]))
    _check_blocks(dataset, name, dtype)
    damage.check_length(dataset, source.member, dtype)
    if dataset.driver != "VRT":
        files = list(dict.fromkeys([*files, *(Path(file) for file in dataset.files if Path(file).is_file())]))
    part = dataset.name.rpartition(str(files[0]))[2]  # Its name within an archive, or its variable.
    key = digest([workspace.inputs.hash(file) for file in files], part, bands, gdal.version())

    kinds = [kind.name for kind in dataset.colorinterp]
    palette = _palette(dataset, first + 1) if kinds[first] == "palette" and dtype == np.uint8 else None
    alpha = kinds.index("alpha") + 1 if "alpha" in kinds and kinds[first] != "alpha" else None
    flags = {flag.name for flag in dataset.mask_flag_enums[first]}
    has_mask = not flags & {"all_valid", "nodata", "alpha"}
    whole = Window(0, dataset.height, 0, dataset.width)
    areas = [whole] if covered is None else [Window(*rectangle).clipped(whole) for rectangle in covered]
    bits = dataset.tags(first + 1, ns="IMAGE_STRUCTURE").get("NBITS", "")
    raster = Raster(
        name=name,
        key=key,
        driver=dataset.driver,
        shape=dataset.shape,
        dtype=dtype,
        pixels=GdalPixels(dataset.name, name, key, source.alone, bands, alpha, has_mask, palette),
        areas=tuple(area for area in areas if not area.empty),
        colour=palette is not None or isinstance(bands, tuple),
        bits=int(bits) if bits.isdigit() and palette is None and dtype.kind == "u" else None,
        transform=_geotransform(dataset, name),
        nodata=dataset.nodatavals[first] if palette is None else None,
        scale=dataset.scales[first],
        offset=dataset.offsets[first],
        unit=dataset.units[first] or None,
        lossy=gdal.lossy_compression(dataset) if group.encoding else None,
        seek_cost=_seek_cost(dataset),
        band_count=dataset.count,
        files=tuple(files),
        check=partial(damage.check_content, source.member, dataset.driver, dataset.shape),
    )
    return raster, dataset.tags() | dataset.tags(first + 1)


def _choose_bands(
    dataset: Any, name: str, group: SourceGroup, workspace: Workspace
) -> int | tuple[int, int, int]:
    if group.band:
        if group.band > dataset.count:
            raise InputError(f"{name}: has no band {group.band}; `band` can be at most {dataset.count}")
        return group.band
    kinds = [kind.name for kind in dataset.colorinterp]
    if kinds[:3] == ["red", "green", "blue"] or (dataset.count in (3, 4) and dataset.dtypes[0] == "uint8"):
        return 1, 2, 3
    if dataset.count - kinds.count("alpha") > 1:
        workspace.warn(
            f"{name}: has {dataset.count} bands, and the first is read; choose with {setting('band', '1')}"
        )
    return 1


def _check_blocks(dataset: Any, name: str, dtype: np.dtype[Any]) -> None:
    rows, columns = dataset.block_shapes[0]
    if (size := rows * columns * dtype.itemsize * dataset.count) > MAX_BLOCK_BYTES:
        raise InputError(
            f"{name}: is stored in blocks of {size:,} bytes, and the limit is {MAX_BLOCK_BYTES:,}; "
            "rewrite it with gdal_translate -co TILED=YES"
        )


def _palette(dataset: Any, band: int) -> Bytes | None:
    """The colours of an image; None for a DEM, whose colour table only says how to draw it."""
    if dataset.driver not in ("PNG", "GIF", "BMP", "TGA") and not dataset.transform.is_identity:
        return None
    try:
        colours = dataset.colormap(band)
    except ValueError:  # The band has no colour table.
        return None
    return np.array([colours.get(index, (0, 0, 0, 0)) for index in range(256)]).astype(np.uint8).T


def _geotransform(dataset: Any, name: str) -> GeoTransform | None:
    """The geotransform of the pixels' centres, or None. GDAL's own always refers to their corners."""
    if dataset.driver == "PNM" and len(dataset.files) == 1:  # With no world file, its geotransform is junk.
        return None
    a, c, x, b, d, y = tuple(dataset.transform)[:6]
    if (a, c, x, b, d, y) == (1, 0, 0, 0, 1, 0):
        if dataset.gcps[0] or dataset.tags(ns="RPC") or dataset.tags(ns="GEOLOCATION"):
            raise InputError(
                f"{name}: is placed by control points or uneven axes, not on a grid; rectify it with gdalwarp"
            )
        return None
    if not (all(map(math.isfinite, (a, b, c, d, x, y))) and 1e-24 < abs(a * d - b * c) < 1e18):
        raise InputError(f"{name}: its pixels have no usable size: its geotransform is {x, a, c, y, b, d}")
    if abs(b) + abs(c) < 1e-12 * (abs(a) + abs(d)):
        b = c = 0.0
    crs = dataset.crs.to_wkt(version="WKT2_2019") if dataset.crs else None
    if crs and crs.endswith('ID["EPSG",4326]]'):  # The commonest needs no pyproj, which is slow to import.
        crs = WGS84
    return GeoTransform((x + (a + c) / 2, y + (b + d) / 2), (a, b), (c, d), crs)


def _seek_cost(dataset: Any) -> str:
    if dataset.driver in _SEQUENTIAL or dataset.name.startswith("/vsi"):
        return "all"
    rows, columns = dataset.block_shapes[0]
    return "all" if rows * columns > 1 << 22 else "rows" if columns > 2048 else "none"
