"""Small terrains of every kind, with recipes."""

import json

import numpy as np
import pytest
from PIL import Image

from cook.editing.asset import open_asset
from cook.errors import InputError
from cook.recipe.discover import AssetSource, Overrides
from cook.workspace import Workspace
from formats.terrain_json import ChunkedDocument
from tests.inputs.support import at, save
from tests.paint.support import hills, opened, rect, toml, write_asset
from tests.system import with_slashes

__all__ = ["hills", "opened", "rect", "toml", "write_asset"]

FLAT = np.zeros((21, 21))


def brush(points, radius, **more):
    return {"mode": "brush", "points": points, "radius": radius, **more}


def polygon(points, **more):
    return {"mode": "polygon", "points": points, **more}


def step(tool, target=None, **more):
    return {"tool": tool, **({"target": target} if target else {}), **more}


def edited(folder, heights, *steps, **recipe):
    return opened(write_asset(folder, heights, steps=list(steps), **recipe))


def whole(asset):
    grid = asset.layers[0].grid
    return grid.read(grid.extent)


def after(folder, heights, *steps, **recipe):
    """The heights that steps leave."""
    return whole(edited(folder, heights, *steps, **recipe))


def record(coords, height=0.0, samples=(5, 5), spacing=(1, 1), default=0):
    domain = {"chunk-samples": list(samples), "sample-spacing": list(spacing), "default-height": default}
    return ChunkedDocument({"domain": domain}, {coord: np.full(samples[::-1], height) for coord in coords})


def write_dem(folder, heights, crs, x, y, cell, **recipe):
    """A recipe over a raster whose first sample is at x, y."""
    save(folder / "dem.tif", heights, at(x, y, cell), crs)
    return write_recipe(folder / "dem.toml", source=[{"files": ["dem.tif"]}], **recipe)


def write_recipe(path, **recipe):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in recipe.items()))
    return path


def write_features(path, *features):
    """Each is a GeoJSON type, coordinates, and maybe properties."""
    entries = [
        {"type": "Feature", "properties": dict(*rest), "geometry": {"type": kind, "coordinates": places}}
        for kind, places, *rest in features
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": entries}))
    return str(path)


def write_image(path, pixels):
    Image.fromarray(np.array(pixels, np.uint8)).save(path)
    return str(path)


def with_overrides(path, recipe=None, settings=(), flags=()):
    return open_asset(AssetSource(path.stem, (path,)), Overrides(recipe, settings, flags), Workspace())


def warnings_of(path):
    opened(path, workspace := Workspace())
    return workspace.warnings


def refusal(path, **overrides):
    """The error's message, without the folders."""
    with pytest.raises(InputError) as caught:
        with_overrides(path, **overrides)
    message = with_slashes(caught.value)
    return message.replace(f"{path.as_posix()}/", "").replace(f"{path.parent.as_posix()}/", "")
