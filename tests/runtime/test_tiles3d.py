"""3D Tiles: what is written, that every command reads it, and that `verify` sees each kind of damage."""

import hashlib
import io
import json
import shutil
import sys
from dataclasses import replace
from urllib.request import urlopen

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from cook.api.diff import diff
from cook.api.export import export
from cook.api.inspect import inspect
from cook.api.verify import verify
from cook.errors import InputError
from cook.preview.serve import Preview
from cook.runtime import HeightSurface, TileId, Tileset
from formats import FormatError, glb_tile, gltf, tileset_json
from tests.authoring.support import ISLAND, copy_of
from tests.paint.support import paint, write_asset
from tests.pipeline.support import contents, cook, findings, heights, random_asset
from tests.verify.support import edit_row

FORMAT = {"format": "3d-tiles"}


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles3d") / "out"
    cook(ISLAND, folder, settings=["tiles.texture_size=32"], effort="fast", **FORMAT)
    return folder


@pytest.mark.parametrize("seed", range(5))
def test_the_meshes_are_those_of_quantized_mesh_and_are_not_made_again(tmp_path, seed):
    asset, shared = random_asset(tmp_path / "A.terrain", seed, lines=True), {"cache_dir": tmp_path / "cache"}
    cook(asset, tmp_path / "qm", **shared)
    assert cook(asset, tmp_path / "glb", gzip=seed == 2, **shared, **FORMAT).meshed == 0
    assert findings(tmp_path / "glb", asset) == []
    old, new = Tileset(tmp_path / "qm"), Tileset(tmp_path / "glb")
    for name in (name for level in old.levels for name in old.tiles(level)):
        one, other = old.read(name), new.read(name)
        for field in ("u", "v", "triangles"):
            np.testing.assert_array_equal(getattr(one, field), getattr(other, field))
        np.testing.assert_array_equal(one.heights(), other.heights())
    assert diff(tmp_path / "qm", tmp_path / "glb").within(0)


def test_every_command_takes_it(cli, painted, tmp_path):
    assert findings(painted, ISLAND) == [] and verify(painted / "2/1/1.glb").ok
    facts = inspect(painted / "tileset.json")
    assert (facts["format"], facts["tiles"], facts["layers"][2]) == ("3d-tiles", 21, "rock")
    assert inspect(painted / "0/0/0.glb")["triangles"] == facts["levels"][0]["triangles"]
    assert HeightSurface.open(painted).material(160, 142) == "path"
    assert cli("report", painted, "-o", tmp_path / "report.html").status == 0
    assert export(painted, tmp_path / "a.glb", size=(8, 8))["notes"] == []
    assert "is an input" in cli("export", painted, "-o", painted / "0/0/0.glb", "--size", 8).err


def test_a_texture_change_is_incremental_and_a_change_of_format_leaves_nothing_behind(tmp_path):
    asset, out, options = copy_of(ISLAND, tmp_path), tmp_path / "out", {"effort": "fast", "max_level": 1}
    options["settings"] = ["tiles.texture_size=32"]
    cook(asset, out, **options, **FORMAT)
    before = contents(out)
    shutil.copy(asset / "layers/textures/sand_albedo.png", asset / "layers/textures/grass_albedo.png")
    assert cook(asset, out, **options, **FORMAT).meshed == 0
    cook(asset, tmp_path / "clean", **options, **FORMAT)
    assert contents(out) == contents(tmp_path / "clean")
    assert contents(out)["0/0/0.glb"] != before["0/0/0.glb"]
    shutil.rmtree(out / ".cook")
    cook(asset, out, **options)
    assert {name.rpartition(".")[2] for name in contents(out)} == {"json", "parquet", "qm", "png"}
    assert not (out / "tileset.json").exists() and not (out / "textures").exists()


def test_a_baked_asset_keeps_its_textures(cli, painted, tmp_path):
    cli("bake", ISLAND, "-o", tmp_path / "B.terrain")
    cook(
        tmp_path / "B.terrain", tmp_path / "out", settings=["tiles.texture_size=32"], effort="fast", **FORMAT
    )
    assert contents(tmp_path / "out")["2/1/1.glb"] == contents(painted)["2/1/1.glb"]


def test_paint_adds_vertices_only_on_request_and_then_says_what_they_cost(tmp_path):
    noise = paint("rock") | {"tool": "paint-noise", "wavelength": 6}
    asset = write_asset(
        tmp_path,
        np.zeros((33, 33)),
        layers=[{"name": "grass"}, {"name": "rock"}],
        steps=[paint("rock", amount=128), noise],
    )
    plain = cook(asset, tmp_path / "a", **FORMAT)
    asked = cook(asset, tmp_path / "b", settings=["tiles.materials=true"], **FORMAT)
    assert plain.notes == [] and asked.notes == cook(asset, tmp_path / "c").notes
    said = int(asked.notes[0].split("about ")[1].split()[0].replace(",", ""))
    assert said == pytest.approx(asked.triangles - plain.triangles, rel=0.25)


def test_a_large_index_is_split_and_read_back(painted, monkeypatch):
    tree = Tileset(painted).tree
    monkeypatch.setattr(tileset_json, "MAX_FILE_BYTES", 1500)
    files = tileset_json.encode(tree)
    assert len(files) > 2 and all(len(files[name]) < 1600 for name in files.keys() - {"tileset.json"})
    assert tileset_json.decode(files["tileset.json"], files.__getitem__) == tree


def test_the_preview_serves_it(tmp_path):
    asset = write_asset(tmp_path, np.eye(9), layers=[{"name": "grass"}])
    cook(asset, tmp_path / "out", gzip=True, **FORMAT)
    with Preview(tmp_path / "out", port=0) as preview:
        headers = urlopen(f"{preview.url}0/0/0.glb").headers
        mesh = urlopen(f"{preview.url}_preview/mesh/0/0/0").read()
    assert (headers["Content-Type"], headers["Content-Encoding"]) == ("model/gltf-binary", "gzip")
    head = json.loads(mesh[4 : 4 + int.from_bytes(mesh[:4], "little")])
    assert head["triangles"] == inspect(tmp_path / "out")["levels"][0]["triangles"] and head["paint"] == [
        9,
        9,
    ]


def test_urls_carry_the_version_only_on_request(painted):
    tree = Tileset(painted).tree
    assert b"tilesetVersion" not in (painted / "tileset.json").read_bytes()
    files = tileset_json.encode(tree._replace(layer=replace(tree.layer, tiles="{z}/{x}/{y}.glb?v=7")))
    assert json.loads(files["tileset.json"])["root"]["content"]["uri"] == "0/0/0.glb?v=7"
    assert tileset_json.decode(files["tileset.json"], bytes) == tree


def test_the_root_transform_moves_the_ground_as_the_assets_does():
    point, position, rotation = np.array([3.0, 5, 7]), [10, 20, 30], [1, 2, 3, 4]
    x, y, z = Rotation.from_quat(np.roll(rotation, -1)).apply(point) + position
    matrix = np.reshape(tileset_json.root_transform({"position": position, "rotation": rotation}), (4, 4)).T
    np.testing.assert_allclose(matrix @ [3, -7, 5, 1], [x, -z, y, 1])


def test_skirts_cover_the_gap_between_the_finest_tiles_and_the_coarsest(tmp_path):
    asset = write_asset(tmp_path, 9 * heights("hills", 65, 65), tiles={"tile_cells": 4})
    cook(asset, tmp_path / "out", effort="fast", **FORMAT)
    tileset, coarse = Tileset(tmp_path / "out"), HeightSurface.open(tmp_path / "out", level=1)
    for y in range(16):
        corners = glb_tile.decode(tileset.read_bytes(TileId(4, 7, y))).skirts
        feet = corners[np.isclose(corners[..., 0], 32).all(axis=1)][:, 2]
        assert len(feet) and (feet[:, 2] < coarse.height(32.001, -feet[:, 1])).all()


def raise_ground(model):
    model.primitives[0].attributes["POSITION"][:, 1] *= 0.9


def move_vertex(model):
    model.primitives[0].attributes["POSITION"][5, 0] += 0.01


def shorten_skirts(model):
    skirts = model.primitives[1]
    rows, (_, top, foot) = skirts.attributes["POSITION"], skirts.triangles[::2].T
    rows[foot] = rows[top] - (0, 0.01, 0)


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (raise_ground, "error"),
        (move_vertex, "positions"),
        (shorten_skirts, "skirts"),
        (lambda model: model._replace(primitives=model.primitives[:1]), "skirts"),
        (lambda model: model._replace(image=model.image[:300]), "textures"),
        (lambda model: model.node.update(scale=[1, 2, 1]), "decode"),
    ],
)
def test_verify_sees_a_damaged_tile_whose_hash_is_right(painted, tmp_path, change, check):
    path = shutil.copytree(painted, tmp_path / "out") / "2/1/1.glb"
    model = gltf.decode(path.read_bytes())
    for primitive in model.primitives:
        primitive.attributes["POSITION"] = primitive.attributes["POSITION"].copy()
    path.write_bytes(data := gltf.encode(change(model) or model))
    edit_row(tmp_path / "out", (2, 1, 1), bytes=len(data), sha256=hashlib.sha256(data).hexdigest())
    found = {
        (one.tile, one.check) for one in verify(tmp_path / "out", ISLAND if check == "error" else ()).findings
    }
    assert ("2/1/1", check) in found and ("2/1/1", "hash") not in found


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda root: root["children"][0]["boundingVolume"]["box"].__setitem__(11, 1), "volumes"),
        (lambda root: root["children"][0].update(geometricError=0.4), "refinement"),
        (lambda root: root["children"][0].update(geometricError=99), "refinement"),
        (lambda root: root["extras"].update(error=0.01), "refinement"),
        (lambda root: root["children"][0]["children"].pop(), "availability"),
        (lambda root: root.update(transform=np.eye(4).ravel().tolist()), "positions"),
    ],
)
def test_verify_sees_a_damaged_index(painted, tmp_path, change, check):
    path = shutil.copytree(painted, tmp_path / "out") / "tileset.json"
    change((document := json.loads(path.read_text()))["root"])
    path.write_text(json.dumps(document))
    assert check in {finding.check for finding in verify(path).findings}


def test_any_damage_to_the_bytes_is_a_format_error_or_nothing(painted):
    random, refused = np.random.default_rng(0), 0
    for name, decode in (
        ("2/1/1.glb", glb_tile.decode),
        ("tileset.json", lambda data: tileset_json.decode(data, bytes)),
    ):
        whole = (painted / name).read_bytes()
        for at in random.integers(min(len(whole), 6000), size=300):
            try:
                decode(whole[:at] + random.choice([b"7", b"-", b"e", b"\xff"]) + whole[at + 1 :])
            except FormatError:
                refused += 1
    assert refused > 200


def test_another_tools_tileset_is_refused_by_name(tmp_path):
    (tmp_path / "tileset.json").write_text('{"asset": {"version": "1.1"}, "root": {}}')
    with pytest.raises(InputError, match=r"tileset\.json: .*only tilesets that cook wrote"):
        Tileset(tmp_path)


MESHOPT = ["tiles.compression=meshopt"]


@pytest.mark.parametrize("seed", range(5))
def test_meshopt_loses_nothing(tmp_path, seed):
    asset, shared = random_asset(tmp_path / "A.terrain", seed, lines=True), {"cache_dir": tmp_path / "cache"}
    cook(asset, tmp_path / "plain", **shared, **FORMAT)
    assert cook(asset, tmp_path / "small", settings=MESHOPT, **shared, **FORMAT).meshed == 0
    assert findings(tmp_path / "small", asset) == []
    plain, small = Tileset(tmp_path / "plain"), Tileset(tmp_path / "small")
    for name in (name for level in plain.levels for name in plain.tiles(level)):
        assert corners_of(plain.read(name)) == corners_of(small.read(name))


def corners_of(tile):
    """Each triangle's vertices with all that they carry, whichever corner it starts from."""
    vertices = np.column_stack([tile.u, tile.v, tile.height, tile.normals]).tolist()
    return [sorted(vertices[corner] for corner in triangle) for triangle in tile.triangles.tolist()]


@pytest.mark.parametrize("relief", [0, 1e-5, 3000])
def test_meshopt_holds_level_ground_and_cliffs(tmp_path, relief):
    asset = write_asset(tmp_path, 100 + relief * np.eye(33, 21), mesh={"max_error": 1})
    cook(asset, tmp_path / "out", settings=MESHOPT, **FORMAT)
    assert findings(tmp_path / "out", asset) == []


def test_meshopt_takes_under_a_third_of_the_bytes_and_damage_is_a_format_error(tmp_path):
    asset, sizes = write_asset(tmp_path, heights("hills", 129, 129), tiles={"tile_cells": 128}), []
    for settings in ([], MESHOPT):
        cook(asset, tmp_path / "out", settings=settings, effort="fast", max_error=0.05, **FORMAT)
        sizes.append(len(whole := (tmp_path / "out/0/0/0.glb").read_bytes()))
    assert sizes[1] < sizes[0] / 3
    random, refused = np.random.default_rng(0), 0
    for at in random.integers(4000, size=100):
        try:
            glb_tile.decode(whole[:at] + random.choice([b"7", b"-", b"\xff"]) + whole[at + 1 :])
        except FormatError:
            refused += 1
    assert refused > 50


def test_meshopt_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "meshopt", None)
    with pytest.raises(InputError, match="pip install meshopt"):
        cook(write_asset(tmp_path, np.eye(9)), tmp_path / "out", settings=MESHOPT, **FORMAT)


def test_an_unpainted_tile_has_more_than_one_pixel_for_qgis(tmp_path):
    cook(write_asset(tmp_path, np.eye(9)), tmp_path / "out", **FORMAT)
    image = gltf.decode((tmp_path / "out/0/0/0.glb").read_bytes()).image
    assert min(Image.open(io.BytesIO(image)).size) > 1


def test_each_tile_carries_the_credit_as_text(tmp_path):
    asset = write_asset(tmp_path, np.eye(9), tiles={"attribution": "A & B <img src=x>"})
    cook(asset, tmp_path / "out", **FORMAT)
    assert gltf.decode((tmp_path / "out/0/0/0.glb").read_bytes()).copyright == "A & B ‹img src=x›"


@pytest.mark.parametrize("settings", [[], MESHOPT])
def test_a_level_road_across_a_hillside_is_lit_as_level(tmp_path, settings):
    road = {"tool": "corridor", "width": 0.8, "points": [[0, 16.5, 10], [32, 16.5, 10]]}
    asset = write_asset(tmp_path, 0.6 * np.mgrid[:33, :33][0], steps=[road], tiles={"tile_cells": 32})
    cook(asset, tmp_path / "out", settings=settings, **FORMAT)
    model = gltf.decode((tmp_path / "out/0/0/0.glb").read_bytes())
    ground, scale = model.primitives[0], np.array(model.node.get("scale", 1))
    z = (ground.attributes["POSITION"] * scale + model.node["translation"])[ground.triangles, 2]
    normals = ground.attributes["NORMAL"][ground.triangles[(np.abs(z - 16.5) < 0.401).all(axis=1)]] / scale
    assert normals.size and (normals[..., 1] / np.linalg.norm(normals, axis=2) > np.cos(np.radians(1))).all()
