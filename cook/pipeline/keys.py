"""A tile's key: hashes of all that its bytes depend on, in parts, so that a recook can give its reason."""

from typing import NamedTuple

from cook.editing.decks import digest_decks
from cook.surface.terrain import Terrain
from cook.tiling import Rect
from cook.workspace import digest


class TileKey(NamedTuple):
    version: int
    encoder: str
    settings: str
    shapes: str
    falloff: str
    samples: str
    steps: str
    water: str  # And the bridges, which are drawn with it.
    paint: str

    def pack(self) -> bytes:
        """The version, then each hash after its length."""
        hashes = [bytes.fromhex(part) for part in self[1:]]
        return self.version.to_bytes(4) + b"".join(len(one).to_bytes() + one for one in hashes)

    @classmethod
    def unpack(cls, data: bytes) -> "TileKey":
        parts, start = [], 4
        while start < len(data):
            parts.append(data[start + 1 : (end := start + 1 + data[start])].hex())
            start = end
        return cls(int.from_bytes(data[:4]), *parts)

    def inputs(self, kind: str) -> tuple[str, ...]:
        """The parts that stand for one kind of a stage's input: see `Attribute.reads`."""
        ground = self.samples, self.steps, self.falloff
        return {"ground": ground, "water": (self.water,), "paint": (self.paint,)}[kind]


_REASONS = {
    "version": "the cooker's output version, PROJ or GEOS changed",
    "encoder": "a setting changed",
    "settings": "a setting changed",
    "samples": "the samples under it changed",
    "steps": "a step that reaches it changed",
    "shapes": "a line, bed or zone in it changed",
    "falloff": "the boundary of the data near it, or the base, changed",
    "water": "its water or a bridge changed",
    "paint": "its paint changed",
}

CONTENTS = ("samples", "steps", "water", "paint")  # The parts that hash the terrain in a tile's region.


def hash_contents(terrain: Terrain, region: Rect, known: dict[str, str]) -> dict[str, str]:
    """The `CONTENTS` of a region. Those that are `known` are not computed again."""
    contents = dict(known)
    if not {"samples", "steps"} <= known.keys():
        contents["samples"], contents["steps"] = terrain.digests(region)
    if "water" not in known:
        contents["water"] = terrain.water_digest(region)
        if decks := terrain.asset.decks and digest_decks(terrain.asset.decks, terrain.own_box(region)):
            contents["water"] = digest(contents["water"], decks)
    if "paint" not in known:
        contents["paint"] = terrain.paint_digest(region)
    return contents


def explain(old: TileKey, new: TileKey) -> str:
    """Why a tile whose key was `old` must be cooked again."""
    changed = (reason for part, reason in _REASONS.items() if getattr(old, part) != getattr(new, part))
    return ", and ".join(dict.fromkeys(changed))
