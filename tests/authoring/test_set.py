import json
import os

import numpy as np
import pytest

from cook.api.set import set_properties
from cook.errors import OutputError
from tests.authoring.support import ISLAND, QUARRY, copy_of, document_of, files_in, samples_of
from tests.system import symlink


@pytest.fixture
def quarry(tmp_path):
    return copy_of(QUARRY, tmp_path)


def test_every_property_of_a_record(cli, quarry):
    options = "--name Pit --position -1,2,3.5 --rotation 0,0,1,0 --spacing 2x4 --default-height 7"
    result = cli(
        "set", quarry, *options.split(), "--opacity", 0.5, "--material", "", "--no-physics", "--json"
    )
    record = document_of(quarry)
    assert len(json.loads(result.out)["changed"]) == 8
    assert (record.name, record.spacing, record.default_height) == ("Pit", (2, 4), 7)
    assert record.properties == {
        "transform": {"position": [-1, 2, 3.5], "rotation": [0, 0, 1, 0]},
        "appearance": {"opacity": 0.5, "material": None},
        "physics": {"enabled": False},
    }
    assert samples_of(record) == samples_of(document_of(QUARRY))


def test_a_grid_keeps_its_heights_and_unknown_keys(tmp_path):
    path = tmp_path / "terrain.json"
    path.write_text('{"width": 3, "depth": 2, "editor": {"zoom": 2}, "heights": [0.1, 1e-9, null, 3, 4, 5]}')
    changed = set_properties(path, spacing=(2, 0.5), origin_y=-3, material="sand")
    grid = document_of(tmp_path)
    assert sorted(changed) == ["material", "originY", "sizeX", "sizeZ"]
    assert (grid.spacing, grid.origin_y, grid.fields["editor"]) == ((2, 0.5), -3, {"zoom": 2})
    np.testing.assert_array_equal(grid.heights, [[0.1, 1e-9, np.nan], [3, 4, 5]])


def test_the_file_is_untouched_if_nothing_changes(cli, quarry):
    os.utime(path := quarry / "terrain.json", (1e9, 1e9))
    result = cli(
        "set", quarry, *["--name", "Quarry", "--position", "400,0,-120", "--spacing", "1", "--physics"]
    )
    assert "nothing to change" in result.out and path.stat().st_mtime == 1e9


@pytest.mark.parametrize("samples", [17, 12, (65, 20)])
def test_new_chunks_hold_the_same_samples_and_can_be_cut_back(quarry, samples):
    before = (quarry / "terrain.json").read_bytes()
    set_properties(quarry, chunk_samples=samples)
    assert samples_of(document_of(quarry)) == samples_of(document_of(QUARRY))
    set_properties(quarry, chunk_samples=33)
    assert (quarry / "terrain.json").read_bytes() == before


@pytest.mark.parametrize(
    ("asset", "options", "message"),
    [
        (QUARRY, "--rotation 0,0,0,0", "not all zero"),
        (QUARRY, "--position 1,2", "X,Y,Z"),
        (QUARRY, "--opacity 1.5", "opacity: expected at most 1"),
        (QUARRY, "--spacing -1", "sample-spacing"),
        (QUARRY, "--chunk-size 1", "chunk-samples"),
        (QUARRY, "--origin-y 1", "has no originY"),
        (QUARRY, "--default-height nan", "default-height: expected a finite number"),
        (ISLAND, "--origin-y inf", "originY: expected a finite number"),
        (ISLAND, "--chunk-size 9", "has no chunks"),
    ],
)
def test_one_bad_value_changes_nothing(cli, tmp_path, asset, options, message):
    result = cli("set", folder := copy_of(asset, tmp_path), "--name", "Good", *options.split())
    assert result.status == 2 and message in result.err
    assert files_in(folder) == files_in(asset)


def test_a_failed_write_leaves_the_old_file(quarry, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(OutputError, match="No space left"):
        set_properties(quarry, name="Pit")
    assert files_in(quarry) == files_in(QUARRY)


def test_a_link_and_the_files_mode_are_kept(quarry, tmp_path):
    (real := quarry / "terrain.json").chmod(0o640)
    mode, link = real.stat().st_mode, symlink(tmp_path / "link.json", real)
    set_properties(link, name="Pit")
    assert link.is_symlink() and real.stat().st_mode == mode and document_of(quarry).name == "Pit"


def test_an_asset_with_only_a_recipe_is_told_to_bake(cli, tmp_path):
    (folder := tmp_path / "World.terrain").mkdir()
    (folder / "recipe.toml").write_text(f'[[source]]\nfiles = ["{ISLAND.as_posix()}"]\n')
    assert "no terrain.json" in (error := cli("set", folder, "--name", "A").err) and "cook bake" in error
    assert "is a recipe" in cli("set", folder / "recipe.toml", "--name", "A").err
