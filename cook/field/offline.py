"""Look into a file before GDAL does, and refuse it if it leads anywhere but to local rasters.

GDAL opens what a VRT names, and the masks and overviews beside a file, with any of its drivers, some of
which are clients of web services. So each such file is found and checked here first.
"""

import glob
import gzip
import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cook.errors import InputError, reading
from cook.field import gdal
from cook.field.limits import MAX_FILES, MAX_VRT_BYTES, MAX_VRT_DEPTH
from cook.workspace import Inputs
from formats import vrt

_HEAD_BYTES = 1 << 16

# What GDAL looks for beside a raster. The arrival of one can change the raster's meaning.
_SIDECARS = ("prj", "aux", "aux.xml", "hdr", "msk", "ovr", "wld", "?[!a]w", "???w")

# Descriptions of services and catalogues, and labels that hand their samples to another driver.
_INDIRECT = re.compile(
    rb"<(\?xml|gdal|wm[st]|wcs|tilemap|capabilities|services|kml|mrf_|dimap|ogr|\w+:\w*capabilities)"
    rb'|\A\s*\{\s*"|overview_file|datasettype\s*=\s*translated|format\s*=\s*"?geotiff|\bcompressed_file',
    re.IGNORECASE,
)
_IN_ARCHIVE = re.compile(r"/vsizip/\{?(.+?\.zip)\}?(?:/.*)?|/vsigzip/(.+)", re.IGNORECASE | re.DOTALL)
_VARIABLE = re.compile(r'(?:NETCDF|HDF5|GPKG):"?(.+?)"?:[\w/. -]+', re.IGNORECASE)


def any_case(pattern: str) -> str:
    """A glob pattern that matches in upper and lower case alike. Sets in brackets are left alone."""
    return re.sub(
        r"\[.+?\]|([a-zA-Z])", lambda m: f"[{m[1].lower()}{m[1].upper()}]" if m[1] else m[0], pattern
    )


class Guard:
    """Passes files for GDAL, and records all that it will read for them."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._sidecars: dict[
            Path, dict[str, list[Path]]
        ] = {}  # By folder, then by the raster's name or stem.
        self._passed: dict[Path, tuple[list[Path], int]] = {}

    def admit(self, path: Path) -> list[Path]:
        """The files that make up `path`: itself, its sidecars, and those of all that it names."""
        return self._admit(path, ())[0]

    def description(self, path: Path) -> vrt.Vrt | None:
        """What `path` describes, if it is a VRT."""
        with reading(path):
            if not vrt.is_vrt(_head(path)):
                return None
            if path.stat().st_size > MAX_VRT_BYTES:
                raise InputError(f"{path}: is over the limit of {MAX_VRT_BYTES:,} bytes for a VRT")
            return vrt.decode(self._inputs.read(path))

    def _admit(self, path: Path, above: tuple[Path, ...]) -> tuple[list[Path], int]:
        """Its files, and how many datasets GDAL would open for it."""
        if path in self._passed:
            return self._passed[path]
        if len(above) > MAX_VRT_DEPTH:
            raise InputError(f"{above[0]}: VRTs nest past the limit of {MAX_VRT_DEPTH}, or name each other")
        if not path.is_file():
            named = f"{above[-1]}: names {path}, which is" if above else f"{path}: is"
            raise InputError(f"{named} not a local file")
        files, opened = [path, *self._beside(path)], 1
        for sidecar in files[1:]:
            _refuse_indirect_sidecar(sidecar)
        if (described := self.description(path)) is None:
            _refuse_indirect_file(path)
        else:
            for source in described.sources:
                more, count = self._admit_source(source, (*above, path))
                files += more
                if (opened := opened + count) > MAX_FILES:
                    raise InputError(f"{path}: names more than the limit of {MAX_FILES:,} sources")
        self._passed[path] = list(dict.fromkeys(files)), opened
        return self._passed[path]

    def _admit_source(self, source: vrt.Source, above: tuple[Path, ...]) -> tuple[list[Path], int]:
        wrapped = _IN_ARCHIVE.fullmatch(source.name) or _VARIABLE.fullmatch(source.name)
        name = wrapped[wrapped.lastindex or 0] if wrapped else source.name
        if re.match(r"\w\w+:|/vsi|[/\\]{2}", name) or "<" in name:
            raise InputError(f"{above[-1]}: names {source.name:.200}, which is not a local file")
        folder = Path(os.path.realpath(above[-1])).parent if source.relative else Path.cwd()
        path = Path(os.path.realpath((folder / name).parent), Path(name).name)
        if source.raw and path.is_file():
            return [path], 1
        known = path in self._passed
        files, count = self._admit(path, above)
        if not known and not wrapped:
            with gdal.dataset(str(path), f"{above[-1]}: {path}") as member:  # Only local formats open.
                files += map(Path, member.files[:1] if member.driver == "VRT" else member.files)
        return files, count

    def _beside(self, path: Path) -> list[Path]:
        # One look at a folder serves all its rasters: a look for each would be quadratic.
        if (folder := path.parent) not in self._sidecars:
            self._sidecars[folder] = found = defaultdict(list)
            for suffix in _SIDECARS:
                for match in self._inputs.match(
                    os.path.join(glob.escape(str(folder)), any_case(f"*.{suffix}"))
                ):
                    owner = os.path.basename(match).lower().rsplit(".", 1 + suffix.count("."))[0]
                    found[owner] += [Path(match)] if os.path.isfile(match) else []
        found = self._sidecars[folder]  # type: ignore[assignment]
        near = [*found.get(path.name.lower(), ()), *found.get(path.stem.lower(), ())]
        deeper = [more for sidecar in near if sidecar != path for more in found.get(sidecar.name.lower(), ())]
        return sorted({*near, *deeper} - {path})


def zip_members(path: Path) -> list[str]:
    """The files in a zip archive, less the litter that macOS adds."""
    with _unpacking(path), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
    return sorted(name for name in names if not os.path.basename(name).startswith("."))


@contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        with reading(path):
            yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{path}: cannot be unpacked: {error}") from error


def _head(path: Path) -> bytes:
    with reading(path), path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _refuse_indirect_file(path: Path) -> None:
    with _unpacking(path):
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as file:
                _refuse_indirect(str(path), file.read(_HEAD_BYTES))
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                for name in zip_members(path):
                    with archive.open(name) as member:
                        _refuse_packed(f"{path}/{name}", member.read(_HEAD_BYTES))
        else:
            _refuse_indirect(str(path), _head(path))


def _refuse_packed(name: str, head: bytes) -> None:
    """Archives come with metadata in XML or JSON, which is harmless unless GDAL takes it for a dataset."""
    if name.lower().endswith((".xml", ".json", ".geojson", ".kml", ".html", ".gml")):
        head = re.sub(rb"<\?xml|<kml|\A\s*\{", b"", head)
    _refuse_indirect(name, head)


def _refuse_indirect_sidecar(path: Path) -> None:
    if path.suffix.lower() in (".msk", ".ovr") and _head(path)[:3] not in (b"II*", b"II+", b"MM\0"):
        raise InputError(f"{path}: is not the TIFF file that its name promises; remove it")
    if path.suffix.lower() == ".xml":
        with reading(path):
            if path.stat().st_size > MAX_VRT_BYTES or b"overview_file" in path.read_bytes().lower():
                raise InputError(f"{path}: sends readers to another file for overviews; remove it")


def _refuse_indirect(name: str, head: bytes) -> None:
    if vrt.is_vrt(head) or _INDIRECT.search(head.partition(b"\0")[0]):
        raise InputError(
            f"{name}: describes data that is kept elsewhere, such as on a network, and nothing is ever "
            "fetched; give the raster itself, as a local file"
        )
