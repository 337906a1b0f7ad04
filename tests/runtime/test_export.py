import io

import numpy as np
import pytest
from PIL import Image

from cook.api.export import export
from cook.errors import OutputError
from cook.runtime import ByDistance, HeightSurface
from formats import gltf
from tests.authoring.support import ISLAND, QUARRY, copy_of, document_of
from tests.cesium.browser import judge
from tests.paint.support import all_weights, opened, paint, rect, write_asset
from tests.runtime.synthetic import ground_areas


def read_glb(path):
    """The node, and the arrays by name."""
    node, [primitive], image, *_ = gltf.decode(path.read_bytes())
    colour = np.array(Image.open(io.BytesIO(image)))
    return node, primitive.attributes | {"indices": primitive.triangles, "colour": colour}


def pixels(path):
    return np.array(Image.open(path))


def test_the_finest_level_is_the_default_and_lies_on_the_ground(cli, island, tmp_path):
    assert cli("export", island, "-o", tmp_path / "a.glb").status == 0
    cli("export", island, "-o", tmp_path / "b.GLB", "--level", 3)
    assert (tmp_path / "a.glb").read_bytes() == (tmp_path / "b.GLB").read_bytes()
    node, mesh = read_glb(tmp_path / "a.glb")
    x, y, z = mesh["POSITION"].T
    np.testing.assert_allclose(y, HeightSurface.open(island).height(x, z), atol=0.01)
    areas = ground_areas(mesh["POSITION"].astype(float), mesh["indices"])
    assert areas.min() > 0 and areas.sum() == pytest.approx(256**2)
    assert node["extras"]["layers"][int(mesh["_MATERIAL"][y.argmax(), 0])] == "snow"


def test_a_cameras_view_is_finer_near_it(island, tmp_path):
    facts = export(island, tmp_path / "a.glb", camera=(100, 30, 140), detail=ByDistance(5))
    coarsest, finest = (export(island, tmp_path / "b.glb", level=level)["triangles"] for level in (0, 3))
    assert coarsest < facts["triangles"] < finest
    x, y, z = read_glb(tmp_path / "a.glb")[1]["POSITION"].T
    near = np.hypot(x - 112, z - 144) < 14
    np.testing.assert_allclose(y[near], HeightSurface.open(island).height(x[near], z[near]), atol=1e-3)


def test_a_source_is_cooked_first(tmp_path):
    export(QUARRY, tmp_path / "a.glb", settings=["mesh.max_error=0.5"])
    mesh = read_glb(tmp_path / "a.glb")[1]
    assert mesh["POSITION"][:, ::2].min(axis=0).tolist() == [-64, -32] and "_MATERIAL" not in mesh


def test_a_mesh_has_the_assets_transform(cli, tmp_path):
    asset = write_asset(tmp_path, np.zeros((3, 3)))
    cli("set", asset, "--position", "1,2,3", "--rotation", "0.6,0,0.8,0")
    export(asset, tmp_path / "a.glb")
    node, _ = read_glb(tmp_path / "a.glb")
    assert node["translation"] == [1, 2, 3] and node["rotation"] == pytest.approx([0, 0.8, 0, 0.6])


def test_the_colour_at_a_vertexs_uv_is_that_of_its_paint(tmp_path):
    layers = [{"name": "a", "tint": "#ff0000"}, {"name": "b", "tint": "#0000ff"}]
    asset = write_asset(tmp_path, np.zeros((9, 17)), layers=layers, steps=[paint("b", rect(0, 0, 4, 4))])
    export(asset, tmp_path / "a.glb")
    mesh = read_glb(tmp_path / "a.glb")[1]
    np.testing.assert_allclose(mesh["TEXCOORD_0"], mesh["POSITION"][:, ::2] / (16, 8), atol=1e-6)
    corners = mesh["colour"][[0, 0, -1, -1], [0, -1, 0, -1]]
    np.testing.assert_allclose(corners, [(0, 0, 255), *[(255, 0, 0)] * 3], atol=3)


def test_several_layers_are_packed_in_their_order(cli, tmp_path):
    cli("export", ISLAND, "-o", tmp_path / "a.png", "--layer", "snow", "--layer", "grass", "--layer", "rock")
    image, weights = pixels(tmp_path / "a.png").transpose(2, 0, 1), all_weights(opened(ISLAND))
    np.testing.assert_array_equal(image, [*weights[[4, 0, 2]], 0 * weights[0]])


def test_a_globe_mesh_stands_upright_at_its_origin(anchored, tmp_path):
    export(anchored[1], tmp_path / "a.glb")
    node, mesh = read_glb(tmp_path / "a.glb")
    assert node["extras"]["origin"] == pytest.approx([7.66, 45.98], abs=0.4)
    assert 400 < mesh["POSITION"][:, 1].max() < 510 and mesh["NORMAL"][:, 1].mean() > 0.9
    assert ground_areas(mesh["POSITION"].astype(float), mesh["indices"]).sum() > 16_000**2


@pytest.mark.parametrize("suffix", [".png", ".r16"])
def test_a_heightmap_is_read_back_to_half_a_step(tmp_path, suffix):
    facts = export(ISLAND, tmp_path / f"a{suffix}")
    low, high = facts["height_range"]
    (recipe := tmp_path / "back.toml").write_text(
        f'[[source]]\nfiles = ["a{suffix}"]\nheight_range = [{low}, {high}]\nspacing = 2\n'
    )
    z, x = np.mgrid[:129, :129] * 2
    gaps = HeightSurface.open(recipe).height(x, z) - document_of(ISLAND).heights
    assert np.abs(gaps).max() <= (high - low) / 65535 * 0.5001


def test_a_tilesets_heightmap_has_a_pixel_a_sample_and_warns_of_holes(cli, quarry, tmp_path):
    for name, path in (("tiles", quarry), ("source", QUARRY)):
        result = cli("export", path, "-o", tmp_path / f"{name}.png", "--height-range", "-1,64.535")
        assert "1,078 pixels have no ground" in result.err
    tiles, source = (pixels(tmp_path / f"{name}.png").astype(int) for name in ("tiles", "source"))
    assert tiles.shape == (97, 129) and np.abs(tiles - source).max() <= 101  # Millimetres.
    assert "clipped" in cli("export", QUARRY, "-o", tmp_path / "a.png", "--height-range", "0,9").err


def test_weights_exported_and_imported_change_nothing(island, tmp_path):
    asset, weights = copy_of(ISLAND, tmp_path), all_weights(opened(ISLAND))
    with open(asset / "recipe.toml", "a") as recipe:
        for index, layer in enumerate(["grass", "sand", "rock", "path", "snow"]):
            for source in (ISLAND, island):
                export(source, image := asset / f"{layer}.png", layer=layer)
                np.testing.assert_array_equal(pixels(image), weights[index])
            recipe.write(f'[[steps]]\ntool = "paint-import"\nlayer = "{layer}"\nfile = "{layer}.png"\n')
    np.testing.assert_array_equal(all_weights(opened(asset)), weights)
    with pytest.raises(OutputError, match="is an input"):
        export(asset, asset / "rock.png", layer="rock")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("a.obj", ".glb, .png"),
        ("a.glb --level 9", "has no level 9; its finest is 3"),
        ("a.glb --range 5", "need a --camera"),
        ("a.glb --camera 0,0,0 --level 1", "does not apply"),
        ("a.glb --camera 0,0,0 --range -1", "above 0"),
        ("a.png --layer lava", "its layers are grass, sand"),
        ("a.png" + " --layer rock" * 5, "holds four layers"),
        ("a --landscape --layer rock", "does not apply to a landscape"),
        ("a.r16 --layer rock", "written as a .png"),
        ("a.png --size 1", "from 2×2"),
        ("a.png --height-range 5,5", "from low to high"),
        ("a.png --set mesh.max_error=1", "already cooked"),
    ],
)
def test_a_bad_request_writes_nothing(cli, island, tmp_path, options, message):
    name, *rest = options.split()
    result = cli("export", island, "-o", tmp_path / name, *rest)
    assert result.status == 2 and message in result.err and not list(tmp_path.iterdir())


@pytest.mark.browser
@pytest.mark.parametrize("view", [False, True], ids=["level", "camera"])
def test_the_khronos_validator_passes_the_meshes(island, quarry, anchored, tmp_path, view):
    for tileset, camera in (
        (island, (100, 30, 140)),
        (quarry, (-9, 3, 7)),
        (anchored[1], (7.66, 900, 45.98)),
    ):
        facts = export(tileset, file := tmp_path / "a.glb", camera=camera if view else None)
        [report] = judge("validate.mjs", file)
        assert (report["messages"], report["triangles"]) == ([], facts["triangles"])


def test_a_bbox_cuts_the_mesh_exactly(island, tmp_path):
    export(island, tmp_path / "a.glb", bbox=(50.5, 60, 140, 99.25), size=(8, 8))
    ground = gltf.decode((tmp_path / "a.glb").read_bytes()).primitives[0]
    x, y, z = ground.attributes["POSITION"].astype(float).T
    a, b, c = np.column_stack([x, 0 * y, z])[ground.triangles.T]
    assert (x.min(), z.min(), x.max(), z.max()) == (50.5, 60, 140, 99.25)
    assert np.cross(b - a, c - a)[:, 1].sum() / 2 == pytest.approx(89.5 * 39.25)
    assert np.abs(HeightSurface.open(island).height(x, z) - y).max() < 0.01


def test_a_level_road_across_a_hillside_is_lit_as_level(tmp_path):
    road = {"tool": "corridor", "width": 0.8, "points": [[0, 12.5, 7], [32, 12.5, 7]]}
    export(write_asset(tmp_path, 0.6 * np.mgrid[:33, :33][0], steps=[road]), tmp_path / "a.glb")
    ground = gltf.decode((tmp_path / "a.glb").read_bytes()).primitives[0]
    on_road = (np.abs(ground.attributes["POSITION"][ground.triangles, 2] - 12.5) < 0.401).all(axis=1)
    assert ground.attributes["NORMAL"][ground.triangles[on_road], 1].min() > np.cos(np.radians(1))
