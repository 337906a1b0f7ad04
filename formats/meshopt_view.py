"""glTF buffer views under EXT_meshopt_compression. The codec is the `meshopt` package, which is an extra."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formats.errors import FormatError

EXTENSION = "EXT_meshopt_compression"

_NORMAL_BITS = 11  # Enough to give back a tile's 8-bit normals after a node's scale has bent them.
_MANTISSA_BITS = 24  # With the sign.
_BEST_RATIO = 64  # No stream of this codec expands by more.


class CompressedView(NamedTuple):
    data: bytes
    dtype: str  # Of the components, once decoded. Integer attributes are normalised.
    keys: dict[str, Any]  # Those of the extension that describe the data.


def codec() -> Any:
    try:
        import meshopt
    except ImportError:
        raise FormatError("meshopt compression needs the extra `meshopt`; run: pip install meshopt") from None
    return meshopt


def encode_triangles(indices: NDArray[Any]) -> CompressedView:
    """A triangle may come back rotated, with its winding kept."""
    keys = {"mode": "TRIANGLES", "count": indices.size, "byteStride": indices.itemsize}
    return CompressedView(codec().encode_gltf_buffer(indices, "TRIANGLES"), indices.dtype.str, keys)


def encode_normals(normals: NDArray[np.float32]) -> CompressedView:
    folded = codec().encode_filter_oct(np.pad(normals, ((0, 0), (0, 1))), 8, _NORMAL_BITS)
    return _encode_rows(folded, "<i2", filter="OCTAHEDRAL")


def encode_shares(shares: NDArray[np.float32]) -> CompressedView:
    """One or two numbers a row, from 0 to 1, in 16 bits each."""
    rows = np.zeros((len(shares), 2), "<u2")
    rows[:, : shares.shape[1]] = np.rint(shares.astype(float) * 0xFFFF)
    return _encode_rows(rows, "<u2")


def encode_floats(rows: NDArray[np.float32]) -> CompressedView:
    """Lossless. A column of small whole multiples of a power of two costs about what integers would."""
    words = [_with_one_exponent(column) for column in rows.T.astype(float)]
    if any(column is None for column in words):
        return _encode_rows(rows, "<f4")
    return _encode_rows(np.column_stack(words), "<f4", filter="EXPONENTIAL")  # type: ignore[arg-type]


def decode(data: bytes, keys: dict[str, Any]) -> bytes:
    """The bytes of the plain view. Raises `ValueError` if the stream is damaged."""
    count, stride = keys["count"], keys["byteStride"]
    if not 0 < count * stride <= _BEST_RATIO * len(data):
        raise ValueError(f"{len(data):,} bytes cannot hold {count} elements")
    try:
        return codec().decode_gltf_buffer(data, count, stride, keys["mode"], keys.get("filter")).tobytes()
    except RuntimeError as error:
        raise ValueError(error) from None


def _encode_rows(rows: NDArray[Any], dtype: str, **keys: str) -> CompressedView:
    layout = {"mode": "ATTRIBUTES", "count": len(rows), "byteStride": rows[0].nbytes}
    return CompressedView(codec().encode_gltf_buffer(rows, "ATTRIBUTES"), dtype, layout | keys)


def _with_one_exponent(values: NDArray[np.float64]) -> NDArray[np.uint32] | None:
    """Words of the exponential filter, with the least mantissas; None if no one exponent holds them all."""
    exponent = int(np.frexp(np.abs(values).max())[1]) - (_MANTISSA_BITS - 1)
    scaled = np.ldexp(values, -exponent)
    mantissas = scaled.astype(np.int64)
    if (mantissas != scaled).any() or abs(exponent) > 70:  # The filter allows 100, before the shift below.
        return None
    bits = int(np.bitwise_or.reduce(mantissas))
    spare = (bits & -bits).bit_length() - 1 if bits else 0
    return ((mantissas >> spare) & 0xFFFFFF | ((exponent + spare) & 0xFF) << _MANTISSA_BITS).astype("<u4")
