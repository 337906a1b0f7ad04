"""glTF 2.0 binary files (.glb) of one node, with one mesh and one image."""

import json
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formats import meshopt_view
from formats.errors import FormatError
from formats.meshopt_view import EXTENSION, CompressedView
from formats.text import parse_json

_MAX_BYTES = 2**32 - 1
_HEAD = struct.Struct("<4sIII4s")  # The file's header, and that of its JSON chunk.
_CHUNK = struct.Struct("<I4s")
_COMPONENTS = {"<f4": 5126, "<i2": 5122, "<u2": 5123, "<u4": 5125}
_TYPES = ("SCALAR", "VEC2", "VEC3", "VEC4")
_VERTICES, _INDICES = 34962, 34963
_SAMPLER = {"magFilter": 9729, "minFilter": 9987, "wrapS": 33071, "wrapT": 33071}  # Trilinear, clamped.
_ENCODERS = {
    "NORMAL": meshopt_view.encode_normals,
    "TEXCOORD_0": meshopt_view.encode_shares,
    "_HEIGHT": meshopt_view.encode_shares,
}


class Material(NamedTuple):
    name: str
    colour: tuple[float, ...] | None = None  # Linear RGB; None for the model's image, which needs TEXCOORD_0.
    roughness: float = 1


class Primitive(NamedTuple):
    attributes: dict[str, NDArray[Any]]  # A row a vertex, as float32. Needs POSITION.
    triangles: NDArray[Any]  # [n, 3], at least one.
    extras: dict[str, Any] | None = None
    material: Material = Material("ground")


class Model(NamedTuple):
    node: dict[str, Any]  # Keys of a glTF node, such as name, translation and extras.
    primitives: Sequence[Primitive]
    image: bytes  # The base colour, as PNG or JPEG.
    copyright: str = ""
    compressed: bool = False  # By meshopt. TEXCOORD_0 and _HEIGHT must then lie within 0 and 1.


def encode(model: Model) -> bytes:
    buffer = _Buffer(model.compressed)
    materials = list(dict.fromkeys(primitive.material for primitive in model.primitives))
    primitives = [
        {
            "attributes": {name: buffer.add_attribute(name, rows) for name, rows in attributes.items()},
            "indices": buffer.add_indices(triangles),
            "material": materials.index(material),
            **({"extras": extras} if extras else {}),
        }
        for attributes, triangles, extras, material in model.primitives
    ]
    mime_type = "image/png" if model.image.startswith(b"\x89PNG") else "image/jpeg"
    credit = {"copyright": model.copyright} if model.copyright else {}
    document: dict[str, Any] = {
        "asset": {"version": "2.0", "generator": "cook", **credit},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{**model.node, "mesh": 0}],
        "meshes": [{"primitives": primitives}],
        "materials": [_describe(material) for material in materials],
        "textures": [{"sampler": 0, "source": 0}],
        "samplers": [_SAMPLER],
        "images": [{"bufferView": buffer.add_view(model.image), "mimeType": mime_type}],
        "accessors": buffer.accessors,
        "bufferViews": buffer.views,
        "buffers": [{"byteLength": len(buffer.data)}],
    }
    if model.compressed:
        fallback = {"byteLength": buffer.decoded_size, "extensions": {EXTENSION: {"fallback": True}}}
        document["buffers"].append(fallback)
        document["extensionsUsed"] = document["extensionsRequired"] = [EXTENSION, "KHR_mesh_quantization"]
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    total = _HEAD.size + len(text) + _CHUNK.size + len(buffer.data)
    if total > _MAX_BYTES:
        raise FormatError(f"the mesh takes {total:,} bytes, and a .glb holds at most {_MAX_BYTES:,}")
    head = _HEAD.pack(b"glTF", 2, total, len(text), b"JSON")
    return b"".join([head, text, _CHUNK.pack(len(buffer.data), b"BIN\0"), buffer.data])


def _describe(material: Material) -> dict[str, Any]:
    shading: dict[str, Any] = {"metallicFactor": 0}
    if material.colour is None:
        shading["baseColorTexture"] = {"index": 0}
    else:
        shading |= {"baseColorFactor": [*material.colour, 1], "roughnessFactor": material.roughness}
    return {"name": material.name, "pbrMetallicRoughness": shading}


def decode(data: bytes) -> Model:
    """Read what `encode` wrote. Attributes are finite, and indices in range. This is no general reader."""
    if len(data) < _HEAD.size or data[:8] != b"glTF\2\0\0\0":
        raise FormatError("not a glTF 2.0 binary file")
    _, _, total, length, _ = _HEAD.unpack_from(data)
    if total != len(data):
        raise FormatError(f"truncated or damaged: its header says {total:,} bytes, but it has {len(data):,}")
    document = parse_json(data[_HEAD.size : _HEAD.size + length])
    binary = memoryview(data)[_HEAD.size + length + _CHUNK.size :]

    def view(index: int) -> bytes | memoryview:
        entry = document["bufferViews"][index]
        stream = entry.get("extensions", {}).get(EXTENSION)
        stored = stream or entry
        chunk = binary[stored["byteOffset"] :][: stored["byteLength"]]
        return meshopt_view.decode(bytes(chunk), stream) if stream else chunk

    def array(index: int) -> NDArray[Any]:
        accessor = document["accessors"][index]
        dtype = {code: name for name, code in _COMPONENTS.items()}[accessor["componentType"]]
        padded = np.frombuffer(view(accessor["bufferView"]), dtype).reshape(accessor["count"], -1)
        rows = padded[:, : _TYPES.index(accessor["type"]) + 1]
        return rows / np.iinfo(rows.dtype).max if accessor.get("normalized") else rows

    def material(index: int) -> Material:
        entry = document["materials"][index]
        shading = entry["pbrMetallicRoughness"]
        colour = tuple(map(float, shading.get("baseColorFactor", ())))[:3]
        return Material(str(entry["name"]), colour or None, float(shading.get("roughnessFactor", 1)))

    try:
        [node], [mesh], [image] = document["nodes"], document["meshes"], document["images"]
        primitives = [
            Primitive(
                {name: array(index) for name, index in one["attributes"].items()},
                array(one["indices"]).reshape(-1, 3),
                dict(one.get("extras", {})),
                material(one["material"]),
            )
            for one in mesh["primitives"]
        ]
        for primitive in primitives:
            _check(primitive)
        credit = str(document["asset"].get("copyright", ""))
        compressed = EXTENSION in document.get("extensionsRequired", ())
        return Model(dict(node), primitives, bytes(view(image["bufferView"])), credit, compressed)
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

    def __init__(self, compressed: bool) -> None:
        self._compressed = compressed
        self.data = bytearray()
        self.decoded_size = 0  # Of the second buffer, which a client fills by decompressing.
        self.views: list[dict[str, Any]] = []
        self.accessors: list[dict[str, Any]] = []

    def add_view(self, data: bytes, **keys: int) -> int:
        self.views.append(self._append(data) | keys)
        return len(self.views) - 1

    def add_attribute(self, name: str, values: NDArray[Any]) -> int:
        rows = np.asarray(values, "<f4").reshape(len(values), -1)
        stream = _ENCODERS.get(name, meshopt_view.encode_floats)(rows) if self._compressed else None
        index = self._add_accessor(rows, _VERTICES, stream)
        if name == "POSITION":
            self.accessors[index] |= {"min": rows.min(axis=0).tolist(), "max": rows.max(axis=0).tolist()}
        if stream and stream.dtype != "<f4":
            self.accessors[index]["normalized"] = True
        return index

    def add_indices(self, triangles: NDArray[Any]) -> int:
        dtype = "<u2" if triangles.max() < 0xFFFF else "<u4"  # glTF reserves the largest value.
        rows = triangles.astype(dtype).reshape(-1, 1)
        stream = meshopt_view.encode_triangles(rows) if self._compressed else None
        return self._add_accessor(rows, _INDICES, stream)

    def _add_accessor(self, rows: NDArray[Any], target: int, stream: CompressedView | None) -> int:
        view = self._add_stream(stream, target) if stream else self.add_view(rows.tobytes(), target=target)
        self.accessors.append(
            {
                "bufferView": view,
                "componentType": _COMPONENTS[stream.dtype if stream else rows.dtype.str],
                "count": len(rows),
                "type": _TYPES[rows.shape[1] - 1],
            }
        )
        return len(self.accessors) - 1

    def _add_stream(self, stream: CompressedView, target: int) -> int:
        stride = stream.keys["byteStride"]
        size = stream.keys["count"] * stride
        view: dict[str, Any] = {
            "buffer": 1,
            "byteOffset": self.decoded_size,
            "byteLength": size,
            "target": target,
        }
        if target == _VERTICES:
            view["byteStride"] = stride
        view["extensions"] = {EXTENSION: self._append(stream.data) | stream.keys}
        self.views.append(view)
        self.decoded_size += size + -size % 4
        return len(self.views) - 1

    def _append(self, data: bytes) -> dict[str, int]:
        place = {"buffer": 0, "byteOffset": len(self.data), "byteLength": len(data)}
        self.data += data
        self.data += bytes(-len(data) % 4)
        return place
