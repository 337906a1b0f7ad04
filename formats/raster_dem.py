"""Heights as RGB images, as MapLibre's `raster-dem` sources read them, and the TileJSON that lists them."""

import io
import json
import struct
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from formats.errors import FormatError
from formats.fields import Fields, Whole, length
from formats.text import parse_json

MAX_CODE = 2**24 - 1

# In a lossless WebP (RFC 9649), the transforms begin at this byte, after the image's size.
_TRANSFORMS = 25
# A predictor transform that uses mode 12, the plane of `_residuals`, on every block. It fills whole bytes.
_PLANE_PREDICTOR = bytes.fromhex("b9 32 14 a0 00 11")


class Encoding(NamedTuple):
    """A pixel's code is 65536 R + 256 G + B, and its height in metres is (code − `zero`) × `unit`."""

    name: str  # MapLibre's.
    unit: float
    zero: int

    def heights(self, codes: NDArray[Any]) -> NDArray[np.float64]:
        """It divides, so that each is the float nearest to its decimal value."""
        return (codes - self.zero) / round(1 / self.unit)


ENCODINGS = {"terrarium": Encoding("terrarium", 1 / 256, 2**23), "mapbox": Encoding("mapbox", 0.1, 100_000)}


def encode_image(codes: NDArray[Any], kind: str) -> bytes:
    """An opaque, lossless "webp" or "png" of 24-bit codes, north row first."""
    from PIL import Image

    words = np.ascontiguousarray(codes, "<u4")
    if kind == "webp" and (data := _predicted_webp(words)):
        return data
    image = Image.frombytes("RGB", words.shape[::-1], words.tobytes(), "raw", "BGRX")
    # WebP's higher efforts take up to twice as long, and save about 2% of the bytes. Lower ones add 20%.
    options = {"lossless": True, "exact": True, "method": 1, "quality": 26} if kind == "webp" else {}
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def _predicted_webp(words: NDArray[np.uint32]) -> bytes | None:
    """A WebP in a third of libwebp's usual time, or None if the ground is too rough.

    libwebp spends most of its time searching for predictors, and for ground it nearly always chooses a plane.
    So it is given the residuals from that plane, which it stores by palette if there are at most 256 kinds.
    Naming the predictor in front of them makes an image of the codes.
    """
    from PIL import Image

    residuals = Image.frombytes("RGBA", words.shape[::-1], _residuals(words).data, "raw", "BGRA")
    if residuals.getcolors(256) is None:
        return None
    file = io.BytesIO()
    residuals.save(file, "webp", lossless=True, exact=True, method=3, quality=0)
    data = bytearray(file.getvalue())
    data[_TRANSFORMS - 1] &= ~0x10  # The flag for transparency: the residuals have it, but not the image.
    data[_TRANSFORMS:_TRANSFORMS] = _PLANE_PREDICTOR
    for offset in 4, 16:  # The lengths of the file and of its one chunk.
        (length,) = struct.unpack_from("<I", data, offset)
        struct.pack_into("<I", data, offset, length + len(_PLANE_PREDICTOR))
    with suppress(FormatError):  # libwebp may have added a predictor, and a file can have only one.
        if np.array_equal(_decode_codes(bytes(data), words.shape[::-1]), words):
            return bytes(data)
    return None


def _residuals(words: NDArray[np.uint32]) -> NDArray[np.uint8]:
    """Each byte less its prediction: left + above − above left, held to a byte. Outside the image is 0."""
    pixels = words.view(np.uint8).reshape(*words.shape, 4)
    padded = np.pad(pixels, ((1, 0), (1, 0), (0, 0)))
    predicted = padded[1:, :-1].astype(np.int16)
    predicted += padded[:-1, 1:]
    predicted -= padded[:-1, :-1]
    return pixels - predicted.clip(0, 255, out=predicted).astype(np.uint8)


def decode_image(data: bytes, encoding: Encoding, size: int) -> NDArray[np.float64]:
    """The heights in a WebP or PNG, which must be `size` pixels square."""
    return encoding.heights(_decode_codes(data, (size, size)))


def _decode_codes(data: bytes, size: tuple[int, ...]) -> NDArray[np.int32]:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=["WEBP", "PNG"]) as image:
            if image.size != size:
                raise FormatError(f"it is {image.width}×{image.height} pixels, not {size[0]}×{size[1]}")
            pixels = image.convert("RGB").tobytes("raw", "BGRX")
    except FormatError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise FormatError("not a readable WebP or PNG image") from error
    return np.frombuffer(pixels, "<i4").reshape(size[::-1]) & MAX_CODE


class Properties(Fields):
    """The `cook` object."""

    version: Literal[1]
    errors: list[float]  # The largest bound of each level, in metres.
    placement: dict[Literal["anchor"], Annotated[list[float], length(2)]]
    max_level: Whole | None = None  # `tiles.max_level`, if it kept the tiles coarser than the source.


class TileJson(Fields):
    tilejson: str = "3.0.0"
    name: str = ""
    description: str = ""
    attribution: str = ""
    version: str = "1.0.0"
    scheme: Literal["xyz"] = "xyz"
    tiles: Annotated[
        list[Annotated[str, Field(pattern=r"^(https?://\S+/)?\{z\}/\{x\}/\{y\}\.(webp|png)(\?.*)?$")]],
        Field(min_length=1),
    ]
    encoding: Literal["terrarium", "mapbox"]
    tileSize: Literal[512] = 512
    minzoom: Whole = 0
    maxzoom: Whole
    bounds: Annotated[list[float], length(4)]
    center: Annotated[list[float], length(3)]  # Longitude, latitude and zoom.
    cook: Properties

    @property
    def template(self) -> str:
        """Relative to the folder, though a published index names its public URL."""
        return self.tiles[0][self.tiles[0].index("{z}/{x}/{y}") :]

    @property
    def suffix(self) -> str:
        return self.template.partition("?")[0].removeprefix("{z}/{x}/{y}")


def encode_index(index: TileJson) -> bytes:
    """JSON with a key a line."""
    fields = index.model_dump(exclude_none=True).items()
    lines = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in fields if value != "")
    return f"{{\n{lines}\n}}\n".encode()


def decode_index(data: bytes) -> TileJson:
    """Read a tiles.json that `encode_index` wrote."""
    document = parse_json(data)
    if isinstance(document, dict) and "cook" not in document:
        raise FormatError("it is another tool's TileJSON, which does not say which tiles exist")
    return TileJson.read(document)
