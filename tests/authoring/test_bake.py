import json

import numpy as np
import pytest
import rasterio

from cook.api.bake import bake
from cook.api.new import new
from cook.runtime import HeightSurface
from formats import terrain_json
from tests.authoring.support import ISLAND, QUARRY, copy_of, document_of, files_in, samples_of
from tests.paint.support import LAYERS, all_weights, opened, random_step, write_asset


def old_record(name, identifier, height):
    options = {
        "position": [1.0, 2.0, 3.0],
        "physics": False,
        "chunk-samples": [2.0, 2.0],
        "sample-spacing": [5, 5],
    }
    chunks = [{"coord": [-1.0, -1.0], "size": [2.0, 2.0], "heights": [height] * 4}]
    return {
        "id": identifier,
        "name": name,
        "kind": "heightfield-terrain",
        "options": options,
        "chunks": chunks,
    }


@pytest.mark.parametrize("asset", [ISLAND, QUARRY], ids=["grid", "record"])
def test_both_shapes_are_written_back_byte_for_byte(tmp_path, asset):
    data = (asset / "terrain.json").read_bytes()
    assert terrain_json.encode(terrain_json.decode(data)) == data
    (copy_of(asset, tmp_path) / "recipe.toml").unlink()
    assert files_in(bake(tmp_path / asset.name, tmp_path / "Baked").path) == {
        name: data for name, data in files_in(asset).items() if name.suffix in (".json", ".md")
    }


@pytest.mark.parametrize("asset", [ISLAND, QUARRY], ids=["grid", "record"])
def test_baking_again_changes_nothing(tmp_path, asset):
    once = bake(asset, tmp_path / "Once").path
    assert files_in(bake(once, tmp_path / "Twice").path) == files_in(once)


def test_steps_are_applied_and_holes_become_nulls(tmp_path):
    baked = bake(QUARRY, tmp_path / "Baked").path
    samples, before = samples_of(document_of(baked)), samples_of(document_of(QUARRY))
    x, z = np.array(list(samples)).T
    np.testing.assert_allclose(list(samples.values()), HeightSurface.open(QUARRY).height(x, z), atol=1e-9)
    assert (-11, 7) in before.keys() - samples.keys() and samples[-20, -20] == 15 != before[-20, -20]
    assert not (baked / "recipe.toml").exists()


@pytest.mark.parametrize("chunk_samples", [None, 12])
def test_weights_and_layers_are_kept(tmp_path, chunk_samples):
    before, after = opened(ISLAND), opened(bake(ISLAND, tmp_path / "B", chunk_samples=chunk_samples).path)
    assert after.paint.layers == before.paint.layers and not after.recipe.steps
    np.testing.assert_array_equal(all_weights(after)[:, :129, :129], all_weights(before))


def test_weights_are_kept_at_negative_coordinates(tmp_path):
    random = np.random.default_rng(5)
    steps = [{"tool": "paint-noise", "layer": "mud"}, *(random_step(random, 30) for _ in range(12))]
    source = write_asset(tmp_path, document_of(QUARRY), layers=LAYERS, steps=steps)
    weights = all_weights(opened(source))
    assert len(np.unique(weights[:, :32, :64])) > 20
    np.testing.assert_array_equal(all_weights(opened(bake(source, tmp_path / "Baked").path)), weights)


@pytest.mark.parametrize("file", ["world.json", "terrain.json"])
@pytest.mark.parametrize(("pick", "height"), [("north", 1), ("7", 2)])
def test_a_world_file_is_imported_by_name_or_id(cli, tmp_path, file, pick, height):
    terrains = [old_record("north", "n", 1.0), old_record("south", 7.0, 2.0)]
    (world := tmp_path / file).write_text(json.dumps({"scene": {"terrains": terrains}}))
    unpicked = cli("bake", world, "-o", tmp_path / "A")
    assert unpicked.status == 2 and '"north"' in unpicked.err and "--pick" in unpicked.err
    assert cli("bake", world, "-o", tmp_path / "A", "--pick", pick).status == 0
    record = document_of(tmp_path / "A.terrain")
    assert samples_of(record) == {(x, z): height for x in (-1, 0) for z in (-1, 0)}
    assert record.properties == {"transform": {"position": [1, 2, 3]}, "physics": {"enabled": False}}
    assert record.spacing == (5, 5) and "options" not in record.fields


@pytest.mark.parametrize("southward", [True, False])
def test_a_dem_is_baked_and_exported_north_row_first(cli, tmp_path, southward):
    heights = np.arange(12, dtype="f4").reshape(3, 4) + 300
    place = rasterio.Affine(2, 0, 500_000, 0, -2 if southward else 2, 5_000_000)
    with rasterio.open(
        dem := tmp_path / "dem.tif", "w", "GTiff", 4, 3, 1, "EPSG:32632", place, "float32"
    ) as file:
        file.write(heights if southward else heights[::-1], 1)
    baked = bake(dem, tmp_path / "A")
    np.testing.assert_array_equal(document_of(baked.path).heights, heights)
    assert document_of(baked.path).spacing == (2, 2) and "has no CRS" in baked.notes[-1]
    cli("export", dem, "-o", raw := tmp_path / "dem.r16", "--height-range", "0,65535")
    np.testing.assert_array_equal(np.fromfile(raw, "<u2"), heights.ravel())


def test_heights_may_go_in_a_parquet_file_and_come_back(tmp_path):
    source = new(tmp_path / "A", samples=(40, 17), noise=True)
    apart = bake(source, tmp_path / "B", parquet=True).path
    assert document_of(apart).heights == "heights.parquet"
    assert files_in(bake(apart, tmp_path / "C", parquet=False).path) == files_in(source)


def test_settings_are_kept_and_what_is_lost_is_said(tmp_path):
    pinhole = {"tool": "hole", "target": {"mode": "brush", "points": [[2.5, 2.5]], "radius": 0.2}}
    lines = [{"points": [[0, 0], [4, 3]]}]
    source = write_asset(
        tmp_path, np.zeros((5, 5)), steps=[pinhole], breaklines=lines, mesh={"max_error": 0.02}
    )
    baked = bake(source, tmp_path / "B", settings=["tiles.gzip=true"])
    recipe = opened(baked.path).recipe
    assert recipe.mesh.max_error == 0.02 and recipe.tiles.gzip
    assert "holds no sample" in baked.warnings[0] and "breaklines" in baked.notes[0]


def test_a_source_is_never_overwritten(cli, tmp_path):
    result = cli("bake", folder := copy_of(QUARRY, tmp_path), "-o", folder)
    assert result.status == 2 and files_in(folder) == files_in(QUARRY)
