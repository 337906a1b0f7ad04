"""The only door to GDAL: local formats, no network, bounded memory, and errors that are ours."""

import functools
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cook.errors import InputError
from cook.sources.cache import Recent

# The formats that hold their own samples, and VRT, whose sources `offline` looks into first.
_DRIVERS = """
    GTiff VRT SRTMHGT PNG AAIGrid DTED HFA USGSDEM GRASSASCIIGrid JPEG JP2OpenJPEG WEBP BMP GIF PNM TGA
    netCDF BAG HDF5 HDF5Image GRIB GPKG AIG GSAG GSBG GS7BG SAGA RST RRASTER PCRaster ILWIS BT HF2
    Terragen Leveller JDEM SIGDEM ZMap GXF NWT_GRD ACE2 BLX GTX ISG BYN NGSGEOID ERS ISIS3 PDS VICAR
    ENVI EHdr XYZ
""".split()  # noqa: SIM905

_OPTIONS = {
    # A second lock on the network, behind `offline`: no name is allowed, and curl knows no such proxy.
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://none",
    "GDAL_HTTPS_PROXY": "offline://none",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",  # Nothing is written beside a source.
    "AAIGRID_DATATYPE": "Float64",  # Text has more digits than float32.
    "GRASSASCIIGRID_DATATYPE": "Float64",
    "GTIFF_REPORT_COMPD_CS": "YES",  # The vertical CRS gives the unit of the heights.
    "GTIFF_POINT_GEO_IGNORE": "NO",
    "GTIFF_IGNORE_READ_ERRORS": "NO",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # That path does not notice a file cut short.
    "GDAL_ONE_BIG_READ": "NO",  # Nor does this one.
}
_CACHE_BYTES = 24 << 20

_OPEN: Recent[tuple[Any, threading.Lock]] = Recent(48)


@functools.cache
def _rasterio() -> Any:
    os.environ["PROJ_NETWORK"] = "OFF"  # Conda turns it on, and a warped VRT would then fetch datum grids.
    import rasterio

    rasterio.env.set_gdal_config("GDAL_CACHEMAX", _CACHE_BYTES)
    return rasterio


@contextmanager
def dataset(address: str, name: str, key: str | None = None, alone: bool = False) -> Iterator[Any]:
    """Lend a rasterio dataset to one thread. With the `key` of its content, it stays open for the next use.

    `address` is GDAL's name for it, which `offline` must have passed, and `name` is the user's. If it is
    known to be `alone`, with no sidecar in any letter case, GDAL is spared listing its folder.
    """
    rasterio = _rasterio()
    listing = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE" if alone else "FALSE"}
    try:
        with rasterio.Env(rasterio.session.DummySession(), **_OPTIONS, **listing):
            if key is None:
                _OPEN.clear()  # While a file is open, the netCDF library goes on reading its old content.
                with _open(address, name) as opened:
                    yield opened
                return
            slot = address, key
            opened, lock = _OPEN.get(slot) or _OPEN.put(slot, (_open(address, name), threading.Lock()))
            with lock:
                yield opened
    except (
        rasterio.errors.RasterioError,
        rasterio._err.CPLE_BaseError,
        UnicodeError,
        rasterio.errors.CRSError,
    ) as error:
        raise InputError(f"{name}: {_explain(error, address)}") from error


def _open(address: str, name: str) -> Any:
    rasterio = _rasterio()
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    opened = rasterio.io.DatasetReader(address, driver=_DRIVERS, sharing=False)
    if opened.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):  # GDAL would open it with any driver.
        opened.close()
        raise InputError(f"{name}: sends readers to another file for overviews; remove its OVERVIEW_FILE")
    return opened


def _explain(error: BaseException, address: str) -> str:
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, UnicodeEncodeError):
        return "its path is not valid Unicode, so GDAL cannot open it; rename it"
    if "not recognized as" not in str(error):
        return f"cannot be read, and may be damaged or cut short: {str(error).strip()}"
    if ".hgt" in address.lower():
        return (
            "is no SRTM file: its name must give its corner, as N45E006.hgt does, "
            "and its length be 2884802 bytes (1201 × 1201) or 25934402 (3601 × 3601)"
        )
    return (
        "is not a raster or heightmap in a format that is read here, or is damaged; "
        "convert it to GeoTIFF, or for bare samples give `sample_type` in [[source]]"
    )
