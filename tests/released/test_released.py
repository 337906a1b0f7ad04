"""What users stored with the first release, commit 2bc67f8, still opens and means the same.

That release wrote everything in `samples/` but the recipes, `rock.vxlayer`, `plateau.asc` and the
second release's `tiles3d`, `heights.pmtiles` and `published.json.gz` (of `local`). Never write them again.
"""

import numpy as np
import pytest

import cook
from formats import layer_json, manifest, quantized_mesh, terrain_json, vxlayer
from tests.released.record import EXPECTED, POINTS, SAMPLES, SOURCES, read_source, read_tileset


def expected(name):
    with np.load(EXPECTED) as arrays:
        return {key.partition(":")[2]: arrays[key] for key in arrays if key.startswith(f"{name}:")}


def assert_same(found, wanted):
    assert found.keys() == wanted.keys()
    for key, values in wanted.items():
        if values.dtype.kind == "f":  # Platforms differ in the last bits of sines and powers.
            np.testing.assert_allclose(found[key], values, rtol=0, atol=1e-9)
        else:
            np.testing.assert_array_equal(found[key], values)


@pytest.mark.parametrize("name", SOURCES)
def test_an_asset_or_recipe_gives_the_same_heights_and_weights(name):
    # The release ignored the position of an asset that is a source. This is CHANGELOG.md's upgrade step.
    upgrade = ["source.offset=[0, 0]"] if name.endswith(".toml") else []
    found, wanted = read_source(name, upgrade), expected(name)
    if name == "road.toml":  # The release painted a bed's edge with 0 or 255; now it is painted by coverage.
        (key,) = (key for key in found if "weights" in key)
        found[key] = np.where(found[key] > 127, 255, 0)
    assert_same(found, wanted)


def test_a_recipes_source_now_lies_at_its_position():
    (corner,) = cook.query(SAMPLES / "road.toml", [(1, 3)]).points
    assert corner.height == pytest.approx(expected("road.toml")["heights"][0, 0] + 2)


@pytest.mark.parametrize("name", POINTS)
def test_a_tileset_gives_the_same_answers(name):
    assert_same(read_tileset(name), expected(name))


@pytest.mark.parametrize(("name", "source"), [("local", "painted.toml"), ("globe", "plateau.toml")])
def test_a_tileset_verifies_alone_and_is_to_be_built_again_for_its_source(name, source):
    assert cook.verify_tiles(SAMPLES / name, jobs=1).ok
    (finding,) = cook.verify_tiles(SAMPLES / name, SAMPLES / source, jobs=1).findings
    assert finding.check == "version" and "build it again" in finding.message


def test_building_again_removes_the_false_hills_outside_the_data(tmp_path):
    degrees_away = np.hypot(*(np.array(POINTS["globe"]) - (8.304, 46.604)).T)
    far = np.array(POINTS["globe"])[degrees_away > 0.15].tolist()  # The slope ends at 0.03.
    cook.build(SAMPLES / "plateau.toml", tmp_path, settings=["source.height_offset=0"]).raise_errors()
    old, new = (
        [one.height for one in cook.query(tiles, far).points] for tiles in (SAMPLES / "globe", tmp_path)
    )
    assert max(old) > 100 and np.abs(new).max() < 2


def test_a_recipe_with_a_junction_builds_and_verifies(tmp_path):
    cook.build(SAMPLES / "junction.toml", tmp_path).raise_errors()
    assert cook.verify_tiles(tmp_path, SAMPLES / "junction.toml", jobs=1).ok


@pytest.mark.parametrize(
    ("module", "pattern"),
    [(terrain_json, "*/terrain.json"), (vxlayer, "*/paint/*.vxlayer"), (layer_json, "*/layer.json")],
)
def test_a_rewrite_loses_nothing(module, pattern):
    paths = list(SAMPLES.glob(pattern))
    assert paths
    for path in paths:
        assert module.encode(module.decode(path.read_bytes())) == path.read_bytes()


@pytest.mark.parametrize(("name", "suffix"), [("local", "qm"), ("globe", "terrain")])
def test_every_tile_is_what_its_manifest_says(name, suffix):
    rows = manifest.decode((SAMPLES / name / "manifest.parquet").read_bytes())
    assert len(rows) == len(list((SAMPLES / name).rglob(f"*.{suffix}")))
    for row in rows:
        tile = quantized_mesh.decode((SAMPLES / name / f"{row.level}/{row.x}/{row.y}.{suffix}").read_bytes())
        assert (len(tile.u), len(tile.triangles)) == (row.vertices, row.triangles)


def test_3d_tiles_of_commit_8b74b80_verify_and_answer():
    assert cook.verify_tiles(SAMPLES / "tiles3d", jobs=1).ok
    (point,) = cook.query(SAMPLES / "tiles3d", [(31, 30)]).points
    assert (point.height, point.material) == (pytest.approx(12.5, abs=1e-3), "gravel")
