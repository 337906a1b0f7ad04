"""glTF 2.0 binary files (.glb) of one node, with one mesh and one matte, textured material."""

import json
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formats.errors import FormatError
from formats.text import parse_json

_MAX_BYTES = 2**32 - 1
_HEAD = struct.Struct("<4sIII4s")  # The file's header, and that of its JSON chunk.
_CHUNK = struct.Struct("<I4s")
_COMPONENTS = {"<f4": 5126, "<u2": 5123, "<u4": 5125}
_TYPES = ("SCALAR", "VEC2", "VEC3", "VEC4")
_VERTICES, _INDICES = 34962, 34963
_SAMPLER = {"magFilter": 9729, "minFilter": 9987, "wrapS": 33071, "wrapT": 33071}  # Trilinear, clamped.
_MATTE = {"baseColorTexture": {"index": 0}, "metallicFactor": 0}


class Primitive(NamedTuple):
    attributes: dict[str, NDArray[Any]]  # A row a vertex, stored as float32. Needs POSITION and TEXCOORD_0.
    triangles: NDArray[Any]  # [n, 3], at least one.
    extras: dict[str, Any] | None = None


class Model(NamedTuple):
    node: dict[str, Any]  # Keys of a glTF node, such as name, translation and extras.
    primitives: Sequence[Primitive]
    image: bytes  # The base colour, as PNG or JPEG.


def encode(model: Model) -> bytes:
    buffer = _Buffer()
    primitives = [
        {
            "attributes": {name: buffer.add_attribute(name, rows) for name, rows in attributes.items()},
            "indices": buffer.add_indices(triangles),
            "material": 0,
            **({"extras": extras} if extras else {}),
        }
        for attributes, triangles, extras in model.primitives
    ]
    mime_type = "image/png" if model.image.startswith(b"\x89PNG") else "image/jpeg"
    document = {
        "asset": {"version": "2.0", "generator": "cook"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{**model.node, "mesh": 0}],
        "meshes": [{"primitives": primitives}],
        "materials": [{"name": "ground", "pbrMetallicRoughness": _MATTE}],
        "textures": [{"sampler": 0, "source": 0}],
        "samplers": [_SAMPLER],
        "images": [{"bufferView": buffer.add_view(model.image), "mimeType": mime_type}],
        "accessors": buffer.accessors,
        "bufferViews": buffer.views,
        "buffers": [{"byteLength": len(buffer.data)}],
    }
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    total = _HEAD.size + len(text) + _CHUNK.size + len(buffer.data)
    if total > _MAX_BYTES:
        raise FormatError(f"the mesh takes {total:,} bytes, and a .glb holds at most {_MAX_BYTES:,}")
    head = _HEAD.pack(b"glTF", 2, total, len(text), b"JSON")
    return b"".join([head, text, _CHUNK.pack(len(buffer.data), b"BIN\0"), buffer.data])


def decode(data: bytes) -> Model:
    """Read what `encode` wrote. Attributes are finite, and indices in range. This is no general reader."""
    if len(data) < _HEAD.size or data[:8] != b"glTF\2\0\0\0":
        raise FormatError("not a glTF 2.0 binary file")
    _, _, total, length, _ = _HEAD.unpack_from(data)
    if total != len(data):
        raise FormatError(f"truncated or damaged: its header says {total:,} bytes, but it has {len(data):,}")
    document = parse_json(data[_HEAD.size : _HEAD.size + length])
    binary = memoryview(data)[_HEAD.size + length + _CHUNK.size :]

    def view(index: int) -> memoryview:
        entry = document["bufferViews"][index]
        return binary[entry["byteOffset"] :][: entry["byteLength"]]

    def array(index: int) -> NDArray[Any]:
        accessor = document["accessors"][index]
        dtype = {code: name for name, code in _COMPONENTS.items()}[accessor["componentType"]]
        shape = accessor["count"], _TYPES.index(accessor["type"]) + 1
        return np.frombuffer(view(accessor["bufferView"]), dtype).reshape(shape)

    try:
        [node], [mesh], [image] = document["nodes"], document["meshes"], document["images"]
        primitives = [
            Primitive(
                {name: array(index) for name, index in one["attributes"].items()},
                array(one["indices"]).reshape(-1, 3),
                one.get("extras"),
            )
            for one in mesh["primitives"]
        ]
        for primitive in primitives:
            _check(primitive)
        return Model(dict(node), primitives, bytes(view(image["bufferView"])))
    except FormatError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise FormatError(f"damaged, or not a .glb that cook wrote ({error!r:.80})") from None


def _check(primitive: Primitive) -> None:
    count = len(primitive.attributes["POSITION"])
    for name, rows in primitive.attributes.items():
        if len(rows) != count or not np.isfinite(rows).all():
            raise FormatError(f"{name} does not hold {count:,} rows of finite numbers")
    if primitive.triangles.dtype.kind != "u" or primitive.triangles.max() >= count:
        raise FormatError(f"a triangle names a vertex that is not among the {count:,}")


class _Buffer:
    """The binary chunk, with its views and accessors. Each method returns the index of what it added."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.views: list[dict[str, int]] = []
        self.accessors: list[dict[str, Any]] = []

    def add_view(self, data: bytes, **keys: int) -> int:
        self.views.append({"buffer": 0, "byteOffset": len(self.data), "byteLength": len(data), **keys})
        self.data += data
        self.data += bytes(-len(data) % 4)
        return len(self.views) - 1

    def add_attribute(self, name: str, values: NDArray[Any]) -> int:
        rows = np.asarray(values, "<f4").reshape(len(values), -1)
        index = self._add_accessor(rows, _VERTICES)
        if name == "POSITION":
            self.accessors[index] |= {"min": rows.min(axis=0).tolist(), "max": rows.max(axis=0).tolist()}
        return index

    def add_indices(self, triangles: NDArray[Any]) -> int:
        dtype = "<u2" if triangles.max() < 0xFFFF else "<u4"  # glTF reserves the largest value.
        return self._add_accessor(triangles.astype(dtype).reshape(-1, 1), _INDICES)

    def _add_accessor(self, rows: NDArray[Any], target: int) -> int:
        self.accessors.append(
            {
                "bufferView": self.add_view(rows.tobytes(), target=target),
                "componentType": _COMPONENTS[rows.dtype.str],
                "count": len(rows),
                "type": _TYPES[rows.shape[1] - 1],
            }
        )
        return len(self.accessors) - 1
