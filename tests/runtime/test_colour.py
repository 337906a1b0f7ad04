"""The baked colour image, against the formula in docs/paint.md."""

import io

import numpy as np
import pytest
from PIL import Image

from cook.attributes.colour import bake_colour
from cook.attributes.textures import find_images, open_appearance
from cook.errors import InputError
from cook.tiling import Rect
from cook.workspace import Workspace

BLACK, WHITE = {"name": "a", "tint": "#000000"}, {"name": "b", "tint": "#ffffff"}


def baked(folder, layers, weights, rect=(0, -8, 8, 0), workspace=None):
    """The red channel in linear light, for uniform weights."""
    workspace = workspace or Workspace()
    paths = [find_images(layer, folder / "a.vxlayer", workspace) for layer in layers]
    shadings = open_appearance(layers, paths, workspace).shadings
    weights = np.tile(np.array(weights, np.uint8)[:, None, None], (1, 2, 2))
    srgb = (
        np.array(Image.open(io.BytesIO(bake_colour(shadings, weights, Rect(*rect), (64, 64)))))[..., 0] / 255
    )
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


@pytest.mark.parametrize(
    ("keys", "weights", "expected"),
    [
        ({}, (153, 102), 0.4),
        ({"overlay": True}, (255, 102), 0.4),
        ({"blend": "Alpha", "albedo": "half"}, (153, 102), 0.2),
        ({"blend": "Height", "surface": "high", "heightContrast": 0.25}, (153, 102), 0.64 / 1.24),
        ({"blend": "Height", "surface": "low.tif", "heightContrast": 0.25}, (153, 102), 0.16 / 0.76),
        ({"blend": "Height", "surface": "low", "heightContrast": 9}, (0, 255), 1),
    ],
)
def test_blends(tmp_path, keys, weights, expected):
    Image.new("RGBA", (2, 2), (255, 255, 255, 128)).save(tmp_path / "half.png")
    Image.new("L", (2, 2), 255).save(tmp_path / "high.JPG")
    Image.fromarray(np.full((2, 2), 255, np.uint16)).save(tmp_path / "low.tif")
    assert baked(tmp_path, [BLACK, WHITE | keys], weights) == pytest.approx(expected, abs=0.01)


def test_an_image_repeats_from_the_origin_with_its_top_north_and_is_averaged_from_afar(tmp_path):
    Image.fromarray(np.kron([[255, 0], [0, 0]], np.ones((32, 32))).astype(np.uint8)).save(tmp_path / "t.png")
    layers = [{"name": "a", "albedo": "t", "tilingMetres": 4}]
    north_west = np.tile([[1, 0], [0, 0]], (2, 2))
    assert baked(tmp_path, layers, [255])[8::16, 8::16] == pytest.approx(north_west, abs=0.02)
    moved = baked(tmp_path, layers, [255], (2, -8, 10, 0))
    assert moved[8::16, 8::16] == pytest.approx(np.roll(north_west, 1, axis=1), abs=0.02)
    assert baked(tmp_path, layers, [255], (0, 0, 999, 999)) == pytest.approx(0.25, abs=0.01)


def test_a_missing_image_gets_a_warning_and_a_damaged_one_an_error(tmp_path):
    layers, workspace = [WHITE | {"albedo": "t"}], Workspace()
    assert baked(tmp_path, layers, [255], workspace=workspace) == pytest.approx(1)
    assert "albedo: found no image" in workspace.warnings[0]
    with pytest.raises(InputError, match=r"surface: found no image .* `blend: Height`"):
        baked(tmp_path, [WHITE | {"surface": "t", "blend": "Height"}], [255])
    (tmp_path / "t.png").write_bytes(b"\x89PNG")
    with pytest.raises(InputError, match=r"t\.png: is damaged"):
        baked(tmp_path, layers, [255])
