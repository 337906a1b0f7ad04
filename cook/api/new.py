"""Create an asset."""

import os
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from cook.api.authoring.flatten import MAX_SAMPLES
from cook.api.authoring.folder import as_pair, asset_folder, creating, readme
from cook.api.authoring.heights import (
    HEIGHTS_FILE,
    Read,
    grid_fields,
    record_fields,
    write_grid,
    write_record,
)
from cook.arrays import Floats
from cook.errors import reading
from cook.field.grid import Window
from cook.field.limits import MAX_HEIGHT
from cook.recipe.noise import Fractal
from cook.recipe.space import indices
from formats.errors import FormatError
from formats.terrain_json import ChunkedDocument, Document, GridDocument


def new(
    path: str | os.PathLike[str],
    *,
    samples: int | tuple[int, int] = 129,
    spacing: float | tuple[float, float] = 1.0,
    height: float = 0.0,
    noise: bool = False,
    seed: int = 0,
    amplitude: float | None = None,
    wavelength: float | None = None,
    chunk_samples: int | tuple[int, int] | None = None,
    material: str | None = None,
) -> Path:
    """Make the folder `path`, ending in .terrain, with a terrain.json and a README.md, and return it.

    The ground is level at `height`, or with `noise` has hills about it, as the `noise` tool makes them; by
    default they are in proportion to the terrain. With `chunk_samples` it is a record of enough whole chunks
    to hold `samples`. Pairs are along x and along z. Nothing is overwritten.
    """
    folder = asset_folder(path)
    (width, depth), metres = as_pair(samples), as_pair(spacing)
    with reading(folder):
        fields = grid_fields(folder.stem, (depth, width), metres)
        size = max(GridDocument(fields, HEIGHTS_FILE).fields[key] for key in ("sizeX", "sizeZ"))
        if width * depth > MAX_SAMPLES:
            raise FormatError(f"{width:,} × {depth:,} samples are more than the limit of {MAX_SAMPLES:,}")
        amplitude = (size / 8 if noise else 0.0) if amplitude is None else amplitude
        if not abs(height) + abs(amplitude) <= MAX_HEIGHT:
            raise FormatError(f"height and amplitude: expected numbers that stay within ±{MAX_HEIGHT:g} m")
        read = _ground(
            height, amplitude, _fractal(seed, size / 2 if wavelength is None else wavelength), metres
        )
        document: Document
        with creating(folder) as staging:
            if chunk_samples is None:
                document = write_grid(
                    staging, fields | ({"material": material} if material else {}), read, None
                )
            else:
                fields = record_fields(folder.stem, as_pair(chunk_samples), metres, height)
                fields["appearance"]["material"] = material or None
                document = write_record(
                    staging, ChunkedDocument(fields, {}), read, [Window(0, depth, 0, width)]
                )
            origin = (
                f"It began as noise of seed {seed}." if amplitude else f"It began level, at {height:g} m."
            )
            (staging / "README.md").write_bytes(readme(folder, document, origin))
    return folder


def _fractal(seed: int, wavelength: float) -> Fractal:
    try:
        return Fractal.model_validate({"seed": seed, "wavelength": wavelength})
    except ValidationError as error:
        fault = error.errors()[0]
        raise FormatError(f"{fault['loc'][0]}: {fault['msg'].lower()}, found {fault['input']}") from None


def _ground(height: float, amplitude: float, hills: Fractal, spacing: tuple[float, float]) -> Read:
    def read(window: Window) -> Floats:
        if not amplitude:
            return np.full(window.shape, float(height))
        columns, rows = indices(window)
        return height + hills.fractal(columns * spacing[0], rows * spacing[1]) * amplitude

    return read
