"""Look into a file before GDAL does, and refuse it if it leads anywhere but to local rasters.

GDAL opens what a VRT names, and the masks and overviews beside a file, with any of its drivers, some of
which are clients of web services. So each such file is found and checked here first.
"""

import os
import re
from collections import defaultdict
from pathlib import Path

from cook.errors import InputError, reading
from cook.inputs import Inputs
from cook.sources import gdal
from cook.sources.archives import Member, heads, members
from cook.sources.damage import TextSource
from cook.sources.limits import MAX_FILES, MAX_VRT_BYTES, MAX_VRT_DEPTH
from formats import vrt

_HEAD_BYTES = 1 << 16

# The side files that GDAL looks for. Adding one can change how a raster is read.
_SIDECARS = ("prj", "aux", "aux.xml", "hdr", "msk", "ovr", "tab", "wld", "?[!a]w", "???w")

# Descriptions of services and catalogues, and labels that hand their samples to another driver.
_INDIRECT = re.compile(
    rb"<(gdal|wm[st]|wcs|tilemap|capabilities|services|mrf_|dimap|ogr|\w+:\w*capabilities)"
    rb'|overview_file|datasettype\s*=\s*translated|format\s*=\s*"?geotiff|\bcompressed_file',
    re.IGNORECASE,
)
_MARKUP = re.compile(
    rb'<(\?xml|kml)|\A\s*\{\s*"', re.IGNORECASE
)  # It may be a kind that is not listed above.
# Archives come with such files, which are harmless unless GDAL takes them for datasets.
_METADATA = (".xml", ".xsd", ".xsl", ".json", ".geojson", ".kml", ".html", ".gml", ".qml", ".sld", ".svg")
_IN_ARCHIVE = re.compile(r"/vsizip/\{?(.+?\.zip)\}?(?:/.*)?|/vsigzip/(.+)", re.IGNORECASE | re.DOTALL)
_VARIABLE = re.compile(r'(?:NETCDF|HDF5|GPKG):"?(.+?)"?:[\w/. -]+', re.IGNORECASE)


def any_case(pattern: str) -> str:
    """A glob pattern that matches in upper and lower case alike. Sets in brackets are left alone."""
    return re.sub(
        r"\[.+?\]|([a-zA-Z])", lambda m: f"[{m[1].lower()}{m[1].upper()}]" if m[1] else m[0], pattern
    )


class Guard:
    """Checks files before GDAL opens them, and lists every file that GDAL will read for each."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._sidecars: dict[str, dict[str, list[Path]]] = {}  # By folder, then by the raster's name.
        self._passed: dict[Path, tuple[list[Path], int]] = {}
        self._archives: dict[Path, dict[str, Member]] = {}
        self.resampling: dict[Path, set[str]] = {}  # The methods that each VRT resamples by.
        self.lossy: dict[Path, str] = {}  # The sources of VRTs whose compression alters their values.
        self.texts: dict[Path, TextSource] = {}  # The sources of VRTs whose samples are text.

    def admit(self, path: Path) -> list[Path]:
        """The files that make up `path`: itself, its sidecars, and those of all that it names."""
        return self._admit(path, ())[0]

    def side_file(self, member: Member, suffix: str) -> Member | None:
        """The file beside `member`, on disk or in its archive, that has its name and this suffix."""
        if not member.inside:
            near = {str(path).lower(): Member(path) for path in self.beside(member.path)}
        elif not (near := self._archives.get(member.path, {})):
            near = self._archives[member.path] = {one.name.lower(): one for one in members(member.path)}
        if not near:
            return None
        name = member.name.lower().removesuffix(".gz")
        if found := near.get(os.path.splitext(name)[0] + suffix) or near.get(name + suffix):
            self._inputs.hash(found.path)
        return found

    def description(self, path: Path) -> vrt.Vrt | None:
        """What `path` describes, if it is a VRT."""
        with reading(path), path.open("rb") as file:
            if not vrt.is_vrt(file.read(_HEAD_BYTES)):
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
        files, opened = [path, *self.beside(path)], 1
        for sidecar in files[1:]:
            _refuse_indirect_sidecar(sidecar)
        if (described := self.description(path)) is None:
            for member, head in heads(path, _HEAD_BYTES):
                _refuse_indirect(member, head.partition(b"\0")[0])
        else:
            self.resampling[path] = described.resampling
            for source in described.sources:
                more, count = self._admit_source(source, (*above, path))
                files += more
                if (opened := opened + count) > MAX_FILES:
                    raise InputError(f"{path}: names more than the limit of {MAX_FILES:,} sources")
        self._passed[path] = list(dict.fromkeys(files)), opened
        return self._passed[path]

    def _admit_source(self, source: vrt.VrtSource, above: tuple[Path, ...]) -> tuple[list[Path], int]:
        wrapped = _IN_ARCHIVE.fullmatch(source.name) or _VARIABLE.fullmatch(source.name)
        start, end = wrapped.span(wrapped.lastindex or 0) if wrapped else (0, len(source.name))
        name = source.name[start:end]
        if re.match(r"\w\w+:|/vsi|[/\\]{2}", name) or "<" in name:
            raise InputError(f"{above[-1]}: names {source.name:.200}, which is not a local file")
        folder = Path(os.path.realpath(above[-1])).parent if source.relative else Path.cwd()
        path = Path(os.path.realpath((folder / name).parent), Path(name).name)
        if source.raw and path.is_file():
            return [path], 1
        known = path in self._passed
        files, count = self._admit(path, above)
        if wrapped or not known:
            address = f"{source.name[:start]}{path}{source.name[end:]}"
            with gdal.dataset(address, f"{above[-1]}: {path}", in_vrt=True) as member:  # Only local formats.
                if lossy := gdal.lossy_compression(member):
                    self.lossy[path] = lossy
                if not wrapped and member.driver in ("AAIGrid", "GRASSASCIIGrid", "XYZ"):
                    self.texts[path] = TextSource(Member(path), member.driver, member.shape)
                if not wrapped and member.driver != "VRT":
                    files = [*files, *map(Path, member.files)]
        return files, count

    def beside(self, path: Path) -> list[Path]:
        """The side files that GDAL may read with `path`."""
        folder = os.path.dirname(path)
        if folder not in self._sidecars:  # Listing the folder for each raster would be quadratic.
            self._sidecars[folder] = self._find_sidecars(path.parent)
        if not (found := self._sidecars[folder]):
            return []
        names = path.name.lower(), path.stem.lower(), Path(path.name.lower().removesuffix(".gz")).stem
        near = [sidecar for name in names for sidecar in found.get(name, ())]
        deeper = [more for sidecar in near if sidecar != path for more in found.get(sidecar.name.lower(), ())]
        return sorted({*near, *deeper} - {path})

    def _find_sidecars(self, folder: Path) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for suffix in _SIDECARS:
            for match in filter(Path.is_file, self._inputs.glob(folder, any_case(f"*.{suffix}"))):
                found[match.name.lower().rsplit(".", 1 + suffix.count("."))[0]].append(match)
        return found


def _refuse_indirect(member: Member, text: bytes) -> None:
    """`text` is the start of the file, up to any zero byte."""
    if vrt.is_vrt(text) or _INDIRECT.search(text):
        raise InputError(
            f"{member.name}: holds no heights, but describes data that is kept elsewhere, and nothing is "
            "ever fetched; give the raster itself, as a local file"
        )
    if _MARKUP.search(text) and not member.inside.lower().endswith(_METADATA):
        raise InputError(f"{member.name}: is XML or JSON of a kind that is not read; convert it to GeoTIFF")
    if member.inside:
        _refuse_indirect_overviews(member)


def _refuse_indirect_sidecar(path: Path) -> None:
    _refuse_indirect_overviews(Member(path))
    if path.suffix.lower() == ".xml":
        with reading(path):
            if path.stat().st_size > MAX_VRT_BYTES or b"overview_file" in path.read_bytes().lower():
                raise InputError(f"{path}: sends readers to another file for overviews; remove it")


def _refuse_indirect_overviews(member: Member) -> None:
    """Masks and overviews are datasets of their own, and may name more."""
    if member.name.lower().endswith((".msk", ".ovr")):
        with member.open() as file:
            if file.read(3) not in (b"II*", b"II+", b"MM\0"):
                raise InputError(f"{member.name}: is not the TIFF file that its suffix implies; remove it")
        with gdal.dataset(member.address, member.name):
            pass
