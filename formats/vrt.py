"""GDAL's virtual rasters, read only for the files they name and the parts those files cover."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from formats.errors import FormatError

Rectangle = tuple[int, int, int, int]  # Top, bottom, left and right, in pixels, ends excluded.

_NAMES = ("sourcefilename", "sourcedataset")
_ADDRESS = re.compile(r"\A\s*(\w+:)*\w+://|/vsi(?!zip/|gzip/)\w+[/?]", re.IGNORECASE)
# Each of these makes GDAL open or run something that is not named as a source.
_UNSUPPORTED = re.compile(
    r"root_path|dempath|geoloctransformer|rpctransformer|verticalshiftgrids|pixelfunctioncode|processingsteps"
)


class VrtSource(NamedTuple):
    name: str
    relative: bool  # To the VRT's folder, not to the working one.
    raw: bool  # Bare samples, which no driver opens.


class Vrt(NamedTuple):
    sources: list[VrtSource]
    covered: list[Rectangle] | None  # None if it does not say.
    resampling: set[str]  # The methods, such as "bilinear", by which it warps or rescales its sources.


def is_vrt(head: bytes) -> bool:
    return b"<vrtdataset" in head.partition(b"\0")[0].lower()


def decode(data: bytes) -> Vrt:
    """Refuses a VRT that holds a network address anywhere but in its descriptive metadata."""
    if re.search(rb"<!(?!--)", data):
        raise FormatError("holds a DOCTYPE or CDATA, which a VRT has no use for")
    try:
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FormatError(f"is not well-formed XML: {error}") from None
    sources = []
    for parent in root.iter():
        for key, value in _fields(parent):
            _check(key, value, descriptive=_tag(parent) == "metadata")
            if key in _NAMES and (key, value) in _attributes(parent):
                raise FormatError(f"{key} must be an element, not an attribute")
        raw = _tag(parent) == "vrtrasterband" and _get(parent, "subclass").lower() == "vrtrawrasterband"
        sources += [_source(child, raw) for child in parent if _tag(child) in _NAMES]
    return Vrt(sources, _covered(root), set(_resampling(root)))


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()  # GDAL knows neither namespaces nor letter case.


def _attributes(element: Element) -> list[tuple[str, str]]:
    return [(key.lower(), value) for key, value in element.items()]


def _fields(element: Element) -> Iterator[tuple[str, str]]:
    """Attributes and children, which GDAL does not tell apart."""
    yield from _attributes(element)
    yield from ((_tag(child), child.text or "") for child in element)


def _get(element: Element, wanted: str) -> str:
    return next((value for key, value in _fields(element) if key == wanted), "")


def _check(key: str, value: str, descriptive: bool) -> None:
    if not descriptive and key != "description" and _ADDRESS.search(value):
        raise FormatError(
            f"names the network address {value.strip():.200}; nothing is fetched, so use a local copy"
        )
    if found := _UNSUPPORTED.fullmatch(value.lower() if key == "key" else key):
        raise FormatError(f"uses {found[0]}, which is not supported; make it a GeoTIFF with gdal_translate")
    if key == "key" and value.lower() == "overview_file":
        raise FormatError("names a file of overviews, which is not supported; remove OVERVIEW_FILE")


def _source(element: Element, raw: bool) -> VrtSource:
    if len(element) or not element.text:
        raise FormatError(f"<{element.tag}> must hold the name of a file")
    flag = _get(element, "relativetovrt") or ("1" if raw else "0")
    if flag not in ("0", "1"):
        raise FormatError(f"relativeToVRT is {flag!r:.40}; expected 0 or 1")
    return VrtSource(element.text.lstrip(), flag == "1", raw)


def _resampling(root: Element) -> Iterator[str]:
    for element in root.iter():
        if _tag(element) == "gdalwarpoptions":
            yield _get(element, "resamplealg").lower() or "nearest"
        rectangles = [child for child in element if _tag(child) in ("srcrect", "dstrect")]
        with suppress(ValueError):  # `_covered` reports it.
            sizes = [[float(_get(one, key)) for key in ("xsize", "ysize")] for one in rectangles]
            if len(sizes) == 2 and math.dist(*sizes) > 0.01:
                yield _get(element, "resampling").lower() or "nearest"


def _covered(root: Element) -> list[Rectangle] | None:
    bands = [child for child in root if _tag(child) == "vrtrasterband"]
    if _get(root, "subclass") or any(
        _get(band, "subclass") not in ("", "VRTSourcedRasterBand") for band in bands
    ):
        return None
    rectangles = set()
    for source in (child for band in bands for child in band if _tag(child).endswith("source")):
        target = next((child for child in source if _tag(child) == "dstrect"), None)
        if target is None:
            return None
        try:
            x, y, width, height = (float(_get(target, key)) for key in ("xoff", "yoff", "xsize", "ysize"))
            rectangles.add((round(y), math.floor(y + height + 0.5), round(x), math.floor(x + width + 0.5)))
        except (ValueError, OverflowError):
            raise FormatError("<DstRect> needs the numbers xOff, yOff, xSize and ySize") from None
    return sorted(rectangles)
