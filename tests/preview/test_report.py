"""`cook report`: what the file holds, and that its pictures are true."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from cook.attributes.textures import layer_colours
from cook.preview.pictures import ERROR_RAMP, MapView
from cook.preview.scene import Scene
from cook.runtime import Tileset
from tests.verify.support import cook, edit_layer, hills, write_asset, write_dem

MARKUP = "</title><script>alert(1)</script>"
CORNER = 'target = { mode = "rect", x0 = 0, z0 = 0, x1 = 8, z1 = 8 }'  # The north-west one.
RECIPE = f"""
[mesh]
effort = "fast"
[[layers]]
name = "grass"
[[layers]]
name = "snow {MARKUP}"
[[steps]]
tool = "paint"
layer = "snow {MARKUP}"
amount = 255
{CORNER}
[[steps]]
tool = "hole"
target = {{ mode = "rect", x0 = 22, z0 = 2, x1 = 30, z1 = 8 }}
"""


class Report(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.pictures, self.text = set(), [], {}, []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.links += [attributes[key] for key in ("src", "href") if key in attributes]
        if tag == "img":
            image = Image.open(io.BytesIO(base64.b64decode(attributes["src"].partition(",")[2])))
            self.pictures[attributes["alt"]] = np.asarray(image.convert("RGBA"), int)

    def handle_data(self, data):
        self.text.append(data.strip())

    def pixel(self, name, across, down):
        picture = self.pictures[name]
        return picture[int(down * picture.shape[0]), int(across * picture.shape[1])]


@pytest.fixture
def report(cli, tmp_path):
    def write(*arguments):
        result = cli("report", *arguments, "-o", tmp_path / "ci/report.html")
        assert result.status == 0, result.err
        return Report(tmp_path / "ci/report.html")

    return write


def test_one_file_with_every_picture_and_names_as_text(report, tmp_path):
    asset = write_asset(tmp_path / "Hills.terrain", RECIPE, side=33)
    folder = cook(asset, tmp_path / "out")
    edit_layer(folder, lambda layer: (layer.update(name=MARKUP), layer["cook"].update(name=MARKUP)))
    (tmp_path / "bump.toml").write_text(f'[[steps]]\ntool = "raise"\namount = 5\n{CORNER}\n')
    page = report(folder, "--source", asset, "--recipe", tmp_path / "bump.toml")

    wires = ["Wireframe of level 0", "Wireframe of level 1"]
    assert sorted(page.pictures) == ["Error map", "Hillshade", "Materials", *wires]
    assert all(link.startswith("data:") for link in page.links) and "script" not in page.tags
    assert MARKUP in page.text and f"snow {MARKUP}" in page.text
    assert any(line.startswith("1/0/1: error: 5.") for line in page.text)

    assert [page.pixel("Hillshade", 0.8, down)[3] for down in (0.15, 0.85)] == [0, 255]  # The hole.
    assert page.pixel("Error map", 0.1, 0.1)[:3] == pytest.approx(ERROR_RAMP[-1], abs=25)
    assert page.pixel("Error map", 0.1, 0.9)[:3] == pytest.approx(ERROR_RAMP[0], abs=25)
    for down, colour in zip((0.9, 0.1), layer_colours([{"name": "grass"}, {"name": "snow"}]), strict=True):
        lit = page.pixel("Materials", 0.1, down)[:3]
        assert lit / lit.sum() == pytest.approx(np.divide(colour, sum(colour)), abs=0.04)
    coarse, fine = (page.pictures[name][..., 0].mean() for name in wires)
    assert fine < coarse < 250


def test_a_dem_across_the_antimeridian_is_one_picture(report, tmp_path):
    dem = write_dem(tmp_path / "dem.tif", hills(41, 100)[:11], 178, -16, 0.1)
    folder = cook(dem, tmp_path / "out", max_error=50, effort="fast", settings=["tiles.tile_cells=8"])
    page = report(folder, "--source", dem)
    for name in ("Hillshade", "Error map"):
        rows, columns, _ = page.pictures[name].shape
        assert columns / rows == pytest.approx(4, abs=0.2) and page.pictures[name][:, 80:-80, 3].min() == 255


def test_a_damaged_tile_is_named_and_left_blank(report, tmp_path):
    folder = cook(write_asset(tmp_path / "Hills.terrain", side=33), tmp_path / "out", effort="fast")
    (folder / "1/1/0.qm").write_bytes(b"oops")
    page = report(folder)
    assert any(line.startswith("1/1/0: decode") for line in page.text) and "Error map" not in page.pictures
    assert [page.pixel("Hillshade", across, 0.75)[3] for across in (0.25, 0.75)] == [255, 0]


def test_bad_input(cli, tmp_path):
    asset = write_asset(tmp_path / "Hills.terrain", side=9)
    status, _, err = cli("report", asset, "-o", tmp_path / "report.html")
    assert status == 2 and "not a tileset" in err
    status, _, err = cli("report", cook(asset, tmp_path / "out", effort="fast"), "-o", asset / "terrain.json")
    assert status == 2 and "end its name with .html" in err


def test_water_is_shown(tmp_path):
    lake = '[[steps]]\ntool = "lake"\npoints = [[0, 0], [12, 0], [12, 12], [0, 12]]\n'
    tileset = Tileset(cook(write_asset(tmp_path / "a.terrain", lake, 33), tmp_path / "out"))
    red, _, blue, _ = (
        np.asarray(MapView(tileset, tileset.tiling.bounds).hillshade()).astype(int).transpose(2, 0, 1)
    )
    is_blue = blue > 2 * red
    assert is_blue[:300, :300].all() and not is_blue[500:].any()


def test_layers_whose_names_suggest_one_colour_get_shades_of_it():
    colours = layer_colours([{"name": name} for name in ("heath", "forest", "moss")])
    assert len(set(colours)) == 3 and all(green > max(red, blue) for red, green, blue in colours)


def test_water_has_the_colour_of_its_swatch(tmp_path):
    recipe = (
        '[water]\nsea_level = 999\n[[layers]]\nname = "grass"\n[[layers]]\nname = "Water"\ntint = "#2d5560"\n'
    )
    scene = Scene(cook(write_asset(tmp_path / "A.terrain", recipe, side=9), tmp_path / "out")).description
    assert scene["water"] == scene["layers"][1]["colour"] == "#2d5560"
