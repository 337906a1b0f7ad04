"""Every GDAL call goes through here: local formats only, no network, a small cache, and our errors."""

import functools
import gzip
import os
import re
import threading
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cook.errors import InputError
from cook.files import Signature, signature
from cook.sources.cache import Recent
from cook.sources.damage import NOT_A_RASTER, advise_vectors

# The formats that hold their own samples, and VRT, whose sources `offline` looks into first.
_DRIVERS = """
    GTiff VRT SRTMHGT PNG AAIGrid DTED HFA USGSDEM JPEG JP2OpenJPEG WEBP BMP GIF PNM TGA
    netCDF BAG HDF5 HDF5Image GRIB GPKG AIG GSAG GSBG GS7BG SAGA RST RRASTER PCRaster ILWIS BT HF2
    Terragen Leveller JDEM SIGDEM ZMap GXF NWT_GRD ACE2 BLX GTX ISG BYN NGSGEOID ERS ISIS3 PDS VICAR
    ENVI EHdr
""".split()  # noqa: SIM905
_TEXT_DRIVERS = [
    "XYZ",
    "GRASSASCIIGrid",
]  # Only for the sources of a VRT: `whole_files` reads them otherwise.

_OPTIONS = {
    # In case `offline` misses an address: no remote name is allowed, and curl rejects this proxy.
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://none",
    "GDAL_HTTPS_PROXY": "offline://none",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",  # Nothing is written beside a source.
    "AAIGRID_DATATYPE": "Float64",  # Text has more digits than float32.
    "GRASSASCIIGRID_DATATYPE": "Float64",
    "GDAL_NETCDF_IGNORE_XY_AXIS_NAME_CHECKS": "YES",  # Use plain x and y too; `netcdf` checks their order.
    "GTIFF_REPORT_COMPD_CS": "YES",  # The vertical CRS gives the unit of the heights.
    "REPORT_COMPD_CS": "YES",  # That of an SRTM or DTED file.
    "GTIFF_POINT_GEO_IGNORE": "NO",
    "GTIFF_IGNORE_READ_ERRORS": "NO",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # That path does not notice a file cut short.
    "GDAL_ONE_BIG_READ": "NO",  # Nor does this one.
}
# Looking up a GeoTIFF's CRS is four fifths of the cost of opening it.
_NO_GEOREFERENCE = {"GDAL_GEOREF_SOURCES": "NONE", "GTIFF_REPORT_COMPD_CS": "NO"}
_CACHE_BYTES = 24 << 20
_ANY_GRID = b"ncols 2\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 1\n0 0\n0 0\n"
_PACKED = re.compile(r"^/vsigzip/(.+)|^(?:/vsi(?:tar|zip)/\{)+(.+?)\}/", re.DOTALL)  # The file on disk.

_OPEN: Recent[tuple[Any, threading.Lock]] = Recent(48)
_PACKED_SIGNATURES: dict[str, Signature | None] = {}


class UnknownFormat(InputError):
    """No driver recognises the file."""


class _ProcessSettings:
    """Applies the two settings that GDAL keeps per process, while any thread is inside a `with` block."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:  # Conda turns PROJ_NETWORK on, and a warped VRT would then fetch datum grids.
                self._saved = self._swap(_CACHE_BYTES, "OFF")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._swap(*self._saved)

    @staticmethod
    def _swap(cache_bytes: int, network: str) -> tuple[int, str]:
        from rasterio.env import get_gdal_config, set_gdal_config

        before = get_gdal_config("GDAL_CACHEMAX"), os.environ.get("PROJ_NETWORK", "")
        set_gdal_config("GDAL_CACHEMAX", cache_bytes)
        if before[1]:
            os.environ["PROJ_NETWORK"] = network
        return before


class _KeepOpen:
    """Files stay open between reads only while some thread is inside a `with` block.

    Windows lets no one save or delete a file that is open.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                _OPEN.clear()


_SETTINGS, KEEP_OPEN = _ProcessSettings(), _KeepOpen()


@contextmanager
def dataset(
    address: str, name: str, key: str | None = None, alone: bool = False, in_vrt: bool = False, **options: str
) -> Iterator[Any]:
    """Open a rasterio dataset for this thread's sole use.

    Given its content's `key`, it is for reading samples: it may lack its georeference, and see `KEEP_OPEN`.
    `address` is GDAL's name for it, which `offline.Guard` must have checked, and `name` is the user's.
    `alone` says that it has no side files, so GDAL need not list its folder. `options` are GDAL's.
    """
    import rasterio

    options = _OPTIONS | {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE" if alone else "FALSE"} | options
    if key and alone:
        options |= _NO_GEOREFERENCE
    try:
        with _SETTINGS, KEEP_OPEN, rasterio.Env(rasterio.session.DummySession(), **options):
            _forget_old_content(address)
            if key is None:
                _OPEN.clear()  # While a file is open, the netCDF library goes on reading its old content.
                with _open(address, name, in_vrt) as opened:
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
        cause = _explain(error, address)
        raise (UnknownFormat if cause == NOT_A_RASTER else InputError)(f"{name}: {cause}") from error


def version() -> tuple[str, str]:
    """Those of GDAL and of its own PROJ. They belong in the key of whatever is kept of a read."""
    import rasterio

    return rasterio.__gdal_version__, rasterio.__proj_version__


@functools.lru_cache(64)
def parse_prj(text: str) -> tuple[str | None, float]:
    """The CRS of a .prj as WKT, and the CRS's units in one unit of the file, which may be arc seconds.

    GDAL parses both WKT and ArcInfo's older syntax, but only for a file beside an ASCII grid.
    """
    from rasterio.io import MemoryFile

    folder = uuid.uuid4().hex
    with (
        MemoryFile(_ANY_GRID, folder, "a.asc") as file,
        MemoryFile(text.encode() or b" ", folder, "a.prj"),
        dataset(file.name, ".prj") as opened,
    ):
        return (opened.crs.to_wkt(version="WKT2_2019"), opened.transform.a) if opened.crs else (None, 1.0)


def _forget_old_content(address: str) -> None:
    """GDAL keeps its index of the last gzip file that it read, even if that changes. So read another."""
    from rasterio.io import MemoryFile

    if not (packed := _PACKED.search(address)):
        return
    path = packed[1] or packed[2]
    now = signature(path)
    if _PACKED_SIGNATURES.setdefault(path, now) != now:
        _OPEN.clear()
        with MemoryFile(gzip.compress(_ANY_GRID), ext=".gz") as other:
            _open(f"/vsigzip/{other.name}", other.name).close()
        _PACKED_SIGNATURES[path] = now


def _open(address: str, name: str, in_vrt: bool = False) -> Any:
    import rasterio

    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    opened = rasterio.io.DatasetReader(address, driver=_DRIVERS + _TEXT_DRIVERS * in_vrt, sharing=False)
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
    return advise_vectors(address) if address.lower().endswith(".gpkg") else NOT_A_RASTER


def lossy_compression(opened: Any) -> str | None:
    """The name of a dataset's compression, such as "JPEG compression", if that alters its values."""
    method = opened.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION") or opened.driver
    reversible = opened.get_tag_item("COMPRESSION_REVERSIBILITY", "IMAGE_STRUCTURE") or ""
    tolerance = float(opened.get_tag_item("MAX_Z_ERROR", "IMAGE_STRUCTURE") or 0)
    is_jpeg = method.endswith("JPEG") and method != "JP2OpenJPEG"
    return (
        f"{method.split()[-1]} compression"
        if is_jpeg or reversible.startswith("LOSSY") or tolerance > 0.5
        else None
    )
