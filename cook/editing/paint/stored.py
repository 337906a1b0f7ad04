"""Weights kept on disk: a folder for each layer, of grey PNGs that each hold one block of samples.

`X_Z.png` starts at the sample (X, Z), where both are multiples of `BLOCK`. It may stop short of a full block.
Blocks keep a large terrain readable by window, and cost nothing where a chunked one has no chunks.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cook.arrays import Bytes
from cook.editing.paint.weights import blank, find_broken_sum
from cook.errors import InputError, reading
from cook.inputs import Inputs
from cook.sources.cache import DECODED
from cook.sources.grid import Window
from cook.store import Store
from cook.workspace import digest
from formats.errors import FormatError

BLOCK = 1024

_NAME = re.compile(r"(0|-?[1-9][0-9]{0,14})_(0|-?[1-9][0-9]{0,14})")


class WeightImage(NamedTuple):
    path: Path
    hash: str

    def read(self) -> Bytes:
        """The pixels, which are shared: do not change them."""
        if (pixels := DECODED.get(("weights", self.hash))) is None:
            with reading(self.path):
                pixels = _decode(self.path.read_bytes())
            DECODED.put(("weights", self.hash), pixels, pixels.nbytes)
        return pixels


@dataclass(frozen=True)
class StoredWeights:
    """The weights that a terrain starts with. Where no base layer has an image, the ground is unpainted."""

    layers: dict[int, dict[Window, WeightImage]]  # For the index of each layer that has any: its images.
    base: list[int]

    def write_into(self, weights: Bytes, window: Window) -> None:
        """Copy the stored weights of `window` over those in `weights`."""
        images = [
            (index, pixels, Window(at.top, at.top + len(pixels), at.left, at.left + pixels.shape[1]))
            for index, at, block in self._meeting(window)
            for pixels in [block.read()]
        ]
        images = [(index, pixels, own) for index, pixels, own in images if not own.clipped(window).empty]
        for index, _, own in images:
            if index in self.base:
                weights[self.base, *own.clipped(window).within(window)] = 0
        for index, pixels, own in images:
            shared = own.clipped(window)
            weights[index, *shared.within(window)] = pixels[shared.within(own)]

    def digest(self, window: Window) -> str:
        return digest([(index, at, block.hash) for index, at, block in self._meeting(window)])

    def check_sums(self, names: list[str], store: Store) -> None:
        """Refuse weights whose base layers do not sum to 255. `store` remembers the blocks that did."""
        for at in sorted({at for blocks in self.layers.values() for at in blocks}):
            if (key := digest("weights sum", self.base, self.digest(at))) in store:
                continue
            weights = blank(len(names), self.base, at.shape)
            self.write_into(weights, at)
            if error := find_broken_sum(weights, self.base, names, at.top, at.left):
                raise InputError(
                    f"the stored weights are broken at {error}; fix the images, or bake them again"
                )
            store.put(key, {})

    def _meeting(self, window: Window) -> Iterator[tuple[int, Window, WeightImage]]:
        for index, blocks in self.layers.items():
            yield from ((index, at, block) for at, block in blocks.items() if not at.clipped(window).empty)


def find_blocks(folder: Path, inputs: Inputs) -> dict[Window, WeightImage]:
    """The images in one layer's folder."""
    blocks = {}
    for path in inputs.glob(folder, "*.[pP][nN][gG]"):
        match = _NAME.fullmatch(path.stem)
        left, top = map(int, match.groups()) if match else (1, 1)
        if left % BLOCK or top % BLOCK:
            raise InputError(f"{path}: expected the name X_Z.png, where X and Z are multiples of {BLOCK}")
        blocks[Window(top, top + BLOCK, left, left + BLOCK)] = WeightImage(path, inputs.hash(path))
    if not blocks:
        raise InputError(f"{folder}: expected a folder of weights such as 0_0.png, found none")
    return blocks


def write_block(folder: Path, block: Window, weights: Bytes) -> None:
    from PIL import Image

    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(weights).save(folder / f"{block.left}_{block.top}.png")


def _decode(data: bytes) -> Bytes:
    from PIL.PngImagePlugin import PngImageFile

    try:
        image = PngImageFile(io.BytesIO(data))  # Reads the header only.
        fits = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA") and max(image.size) <= BLOCK
        pixels = np.asarray(image.convert("RGBA")) if fits else None
    except (OSError, SyntaxError, ValueError) as error:
        raise FormatError(f"is not a whole PNG: {error}") from None
    if pixels is None or (pixels[..., :3] != pixels[..., :1]).any():
        raise FormatError(f"expected an 8-bit grey image of at most {BLOCK} × {BLOCK} pixels")
    return np.ascontiguousarray(pixels[..., 0])
