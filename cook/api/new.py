"""Create an asset."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from cook.api.authoring.flatten import MAX_SAMPLES
from cook.api.authoring.folder import as_pair, asset_folder, creating, readme
from cook.api.authoring.heights import Read, grid_fields, record_fields, write_grid, write_record
from cook.arrays import Floats
from cook.editing.noise import Fractal
from cook.editing.space import indices
from cook.errors import reading
from cook.recipe.discover import StrPath
from cook.sources.grid import Window
from cook.sources.limits import MAX_HEIGHT
from formats.errors import FormatError
from formats.terrain_json import MAX_SIDE, SPACINGS, ChunkedDocument, Document

_DIGITS = 4  # After the amplitude's first. More would only make the file longer.
_MOST_LEVEL_IN_JSON = 257**2  # More level heights go to a Parquet file, which takes next to no room.
_HIGHEST_HILLS = 4000.0  # Metres, unless an amplitude is given.


def new(
    path: StrPath,
    *,
    samples: int | tuple[int, int] = 129,
    spacing: float | tuple[float, float] = 1.0,
    height: float = 0.0,
    noise: bool | None = None,
    seed: int | None = None,
    amplitude: float | None = None,
    wavelength: float | None = None,
    octaves: int | None = None,
    ridge: float | None = None,
    gain: float | None = None,
    lacunarity: float | None = None,
    turn: float | None = None,
    warp: float | None = None,
    chunk_samples: int | tuple[int, int] | None = None,
    material: str | None = None,
) -> Path:
    """Make the folder `path`, ending in .terrain, with a terrain.json and a README.md, and return it.

    The ground is level at `height`, or with `noise` has hills about it, as the `noise` tool makes them; by
    default they are in proportion to the terrain. Giving any of that tool's keys implies `noise`.
    With `chunk_samples` it is a record of enough whole chunks to hold `samples`. Pairs are along x and z.
    Nothing is overwritten.
    """
    folder = asset_folder(path)
    (width, depth), metres = as_pair(samples), as_pair(spacing)
    keys = {
        "seed": seed, "wavelength": wavelength, "octaves": octaves, "ridge": ridge, "gain": gain,
        "lacunarity": lacunarity, "turn": turn, "warp": warp,
    }  # fmt: skip
    keys = {key: value for key, value in keys.items() if value is not None}
    shaped = next(iter(keys), None if amplitude is None else "amplitude")
    with reading(folder):
        _check_size(width, depth, metres)
        if noise is False and shaped:
            raise FormatError(f"{shaped} shapes hills, and flat ground has none")
        size = max(metres[0] * (width - 1), metres[1] * (depth - 1))
        if amplitude is None:
            amplitude = min(size / 8, _HIGHEST_HILLS) if noise or shaped else 0.0
        if not abs(height) + abs(amplitude) <= MAX_HEIGHT:
            raise FormatError(f"height and amplitude: expected numbers that stay within ±{MAX_HEIGHT:g} m")
        hills = _fractal({"wavelength": size / 2} | keys)
        read = _ground(height, amplitude, hills, metres)
        origin = (
            f"It began as noise of seed {hills.seed}." if amplitude else f"It began level, at {height:g} m."
        )
        document: Document
        with creating(folder) as staging:
            if chunk_samples is None:
                fields = grid_fields(folder.stem, (depth, width), metres)
                fields |= {"material": material} if material else {}
                is_blank = not amplitude and width * depth > _MOST_LEVEL_IN_JSON
                document = write_grid(staging, fields, read, parquet=is_blank or None)
            else:
                fields = record_fields(folder.stem, as_pair(chunk_samples), metres, height)
                fields["appearance"]["material"] = material or None
                document = write_record(
                    staging, ChunkedDocument(fields, {}), read, [Window(0, depth, 0, width)]
                )
            (staging / "README.md").write_bytes(readme(folder, document, origin))
    return folder


def _check_size(width: int, depth: int, spacing: tuple[float, float]) -> None:
    if min(width, depth) < 2 or max(width, depth) > MAX_SIDE or width * depth > MAX_SAMPLES:
        raise FormatError(
            f"samples: expected from 2 to {MAX_SIDE:,} a side and up to {MAX_SAMPLES:,} in all, "
            f"found {width:,} × {depth:,}"
        )
    for metres in spacing:
        if not SPACINGS[0] <= metres <= SPACINGS[1]:
            raise FormatError(
                f"spacing: expected {SPACINGS[0]:g} to {SPACINGS[1]:g} metres, found {metres:g}"
            )


def _fractal(keys: Mapping[str, object]) -> Fractal:
    try:
        return Fractal.model_validate(keys)
    except ValidationError as error:
        fault = error.errors()[0]
        raise FormatError(f"{fault['loc'][0]}: {fault['msg'].lower()}, found {fault['input']}") from None


def _ground(height: float, amplitude: float, hills: Fractal, spacing: tuple[float, float]) -> Read:
    def read(window: Window) -> Floats:
        if not amplitude:
            return np.full(window.shape, float(height))
        columns, rows = indices(window)
        heights = height + hills.fractal(columns * spacing[0], rows * spacing[1]) * amplitude
        return heights.round(min(15, _DIGITS - math.floor(math.log10(abs(amplitude))))) + 0.0  # No −0.

    return read
