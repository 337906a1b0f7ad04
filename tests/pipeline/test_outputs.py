"""Promise 5: nothing is lost."""

import json
import os
import shutil

import pytest

from cook.api.build import build
from cook.errors import OutputError
from tests.pipeline.support import contents, cook, findings, heights, write_asset
from tests.system import symlink


@pytest.fixture
def assets(tmp_path):
    for seed, name in enumerate(["a", "maps/b", "maps/deep/c"]):
        write_asset(tmp_path / f"assets/{name}.terrain", heights("hills", 9, 9, seed))
    return tmp_path / "assets"


def test_a_folder_cooks_each_asset_to_its_own_place(tmp_path, assets, cli):
    status, out, _ = cli("build", assets, "-o", assets / "out", "--json")
    assert status == 0
    listed = json.loads(out)["assets"]
    assert [asset["name"] for asset in listed] == ["a", "maps/b", "maps/deep/c"]
    assert all(asset["tiles"] == asset["cooked"] == 1 and asset["triangles"] > 2 for asset in listed)
    assert findings(assets / "out", assets) == []
    again = json.loads(cli("build", assets, "-o", assets / "out", "--json").out)["assets"]
    assert [asset["reused"] for asset in again] == [1, 1, 1]


def test_one_bad_asset_keeps_its_old_tiles_and_stops_no_other(tmp_path, assets, cli):
    build(assets, tmp_path / "out")
    before = contents(tmp_path / "out")
    (assets / "a.terrain/terrain.json").write_text('{"version": 1, "width": 2, "depth": 2, "heights": [1]}')
    write_asset(assets / "maps/b.terrain", heights("noise", 9, 9))
    status, _, error = cli("build", assets, "-o", tmp_path / "out", "--stamp", tmp_path / "stamp")
    assert status == 2
    assert os.path.join("a.terrain", "terrain.json") in error
    changed = {
        name.rpartition("/0/0/")[0]
        for name, data in contents(tmp_path / "out").items()
        if data != before[name]
    }
    assert changed == {"", "maps/b"}
    assert not (tmp_path / "stamp").exists()


def test_a_deleted_asset_takes_its_tileset_and_nothing_else(tmp_path, assets):
    output = tmp_path / "out"
    build(assets, output)
    other = write_asset(tmp_path / "more/d.terrain", heights("flat", 2, 2)).parent
    build(other, output)
    (output / "maps/b/notes.txt").write_text("mine")
    shutil.rmtree(assets / "maps")
    build(assets, output, changes=tmp_path / "changes")
    assert {name.partition("/")[0] for name in contents(output)} == {"a", "d", "maps"}
    assert [path.name for path in sorted((output / "maps").rglob("*"))] == ["b", "notes.txt"]
    assert "D\tmaps/deep/c/layer.json\n" in (tmp_path / "changes").read_text()


@pytest.mark.parametrize("source", ["", "a.terrain"])
@pytest.mark.parametrize("stranger", ["thesis.tex", "layer.json", "0/0/0.qm"])
def test_a_folder_that_is_not_ours_is_refused(tmp_path, assets, cli, source, stranger):
    (file := tmp_path / "out" / stranger).parent.mkdir(parents=True)
    file.write_text("{}")
    before = sorted((tmp_path / "out").rglob("*"))
    status, _, error = cli("build", assets / source, "-o", tmp_path / "out")
    assert status == 2
    assert os.path.normpath(stranger) in error
    assert sorted((tmp_path / "out").rglob("*")) == before
    assert file.read_text() == "{}"


def test_bad_input_leaves_no_output(tmp_path, assets, cli):
    for source in (assets, assets / "a.terrain"):
        assert cli("build", source, "-o", tmp_path / "new/out", "--set", "mesh.max_eror=1").status == 2
        assert not (tmp_path / "new").exists()


def test_a_file_of_the_users_in_a_tiles_place_is_kept(tmp_path):
    asset = write_asset(tmp_path / "a.terrain", heights("hills", 33, 33))
    cook(asset, tmp_path / "out", max_level=0)
    (mine := tmp_path / "out/1/0/0.qm").parent.mkdir(parents=True)
    mine.write_text("mine")
    assert "cook did not write it" in build(asset, tmp_path / "out").assets[0].error
    assert mine.read_text() == "mine"


def test_nothing_is_written_through_a_link(tmp_path, assets):
    cook(assets / "a.terrain", tmp_path / "one")
    shutil.rmtree(tmp_path / "one/0")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    symlink(tmp_path / "one/0", elsewhere)
    assert "is a link" in build(assets / "a.terrain", tmp_path / "one").assets[0].error
    build(assets, tmp_path / "many")
    shutil.rmtree(tmp_path / "many/maps")
    symlink(tmp_path / "many/maps", elsewhere)
    with pytest.raises(OutputError, match="is a link"):
        build(assets, tmp_path / "many")
    assert not list(elsewhere.iterdir())


def test_a_source_is_never_written(tmp_path, assets, cli):
    before = contents(assets)
    for option in ("--stamp", "--depfile", "--changes"):
        arguments = assets / "a.terrain", "-o", tmp_path / "out", option, assets / "a.terrain/terrain.json"
        assert cli("build", *arguments).status == 2
    assert cli("build", assets / "a.terrain", "-o", assets / "a.terrain").status == 2
    assert contents(assets) == before


def test_strict_fails_on_a_warning_even_with_nothing_to_do(tmp_path, assets, cli):
    (assets / "a.terrain/README.md").unlink()
    command = "build", assets / "a.terrain", "-o", tmp_path / "out"
    assert cli(*command, "--strict").status == 1
    assert not (tmp_path / "out").exists()
    for _ in range(2):
        status, _, error = cli(*command)
        assert status == 0
        assert "no README.md" in error
    assert cli(*command, "--strict").status == 1


def test_a_failed_build_removes_no_tileset(tmp_path, assets):
    build(assets, tmp_path / "out")
    before = contents(tmp_path / "out")
    (assets / "a.terrain").rename(assets / "z.terrain")
    assert not build(assets, tmp_path / "out", effort="typo").ok
    assert contents(tmp_path / "out") == before


def test_removals_are_listed_even_after_a_crash(tmp_path, assets, monkeypatch):
    build(assets, tmp_path / "out")
    shutil.rmtree(assets / "a.terrain")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("cook.api.side_files.write", lambda *_: 1 / 0)
        build(assets, tmp_path / "out", changes=tmp_path / "changes")
    for expected in ("D\ta/0/0/0.qm\nD\ta/layer.json\nD\ta/manifest.parquet\n", ""):
        build(assets, tmp_path / "out", changes=tmp_path / "changes")
        assert (tmp_path / "changes").read_text() == expected


@pytest.mark.parametrize("option", ["--stamp", "--depfile", "--changes"])
@pytest.mark.parametrize("name", ["out/a/layer.json", "assets/a.terrain/README.md", "assets", ""])
def test_a_side_file_replaces_nothing_precious(tmp_path, assets, cli, option, name):
    build(assets, tmp_path / "out")
    before = contents(tmp_path)
    assert cli("build", assets, "-o", tmp_path / "out", option, name and tmp_path / name).status == 2
    assert contents(tmp_path) == before


def test_side_files_may_lie_in_the_output_and_the_cache_among_the_sources(tmp_path, assets, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert build(assets, "out", stamp="out/stamp", depfile="out/d", changes="out/c", cache_dir=".").ok
    assert "  assets/maps \\\n" in (tmp_path / "out/d").read_text()
