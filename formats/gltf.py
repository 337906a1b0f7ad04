"""glTF 2.0 binary files of one mesh."""

import json
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formats.errors import FormatError

_MAX_BYTES = 2**32 - 1
_FLOAT, _UNSIGNED_INT = 5126, 5125
_VERTICES, _INDICES = 34962, 34963
_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4"}
_MATTE = {"baseColorFactor": [0.5, 0.5, 0.45, 1.0], "metallicFactor": 0.0}


def encode(
    attributes: dict[str, NDArray[Any]],
    triangles: NDArray[np.uint32],
    *,
    name: str = "",
    translation: tuple[float, ...] = (0.0, 0.0, 0.0),
    extras: dict[str, Any] | None = None,
) -> bytes:
    """A .glb of at least one triangle. `attributes` has a row a vertex, under names such as POSITION."""
    if not len(triangles):
        raise FormatError("there is no triangle to write")
    arrays = [np.ascontiguousarray(array, "<f4").reshape(len(array), -1) for array in attributes.values()]
    arrays.append(np.ascontiguousarray(triangles, "<u4").reshape(-1, 1))
    views: list[dict[str, int]] = []
    accessors, size = [], 0
    for array in arrays:
        indices = array is arrays[-1]
        target, kind = (_INDICES, _UNSIGNED_INT) if indices else (_VERTICES, _FLOAT)
        accessors.append(
            {
                "bufferView": len(views),
                "componentType": kind,
                "count": len(array),
                "type": _TYPES[array.shape[1]],
                "min": array.min(axis=0).tolist(),
                "max": array.max(axis=0).tolist(),
            }
        )
        views.append({"buffer": 0, "byteOffset": size, "byteLength": array.nbytes, "target": target})
        size += array.nbytes
    numbered = {key: index for index, key in enumerate(attributes)}
    node = {"name": name, "mesh": 0, "translation": translation}
    document = {
        "asset": {"version": "2.0", "generator": "cook"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [node | ({"extras": extras} if extras else {})],
        "meshes": [{"primitives": [{"attributes": numbered, "indices": len(attributes), "material": 0}]}],
        "materials": [{"name": "ground", "pbrMetallicRoughness": _MATTE}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": size}],
    }
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    total = 12 + 8 + len(text) + 8 + size
    if total > _MAX_BYTES:
        raise FormatError(f"the mesh takes {total:,} bytes, and a .glb holds at most {_MAX_BYTES:,}")
    head = struct.pack("<4sIII4s", b"glTF", 2, total, len(text), b"JSON")
    return b"".join([head, text, struct.pack("<I4s", size, b"BIN\0"), *(array.data for array in arrays)])
