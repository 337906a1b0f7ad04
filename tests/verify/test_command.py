"""`cook verify` as a user or a CI job runs it."""

import importlib.util
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from cook.api.verify import verify
from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from cook.verify import accuracy
from formats import manifest
from formats.quantized_mesh import compress, encode
from tests.system import WINDOWS
from tests.verify.support import cook, edit_layer, edit_row, edit_tile, write_asset
from tests.verify.test_damage import flip_an_edge, found, raise_a_border_vertex, turn_a_triangle_over


def test_a_pass_prints_the_levels(cli, cooked):
    source, folder = cooked("plain")
    status, out, _ = cli("verify", folder, "--source", source)
    lines = [line.split() for line in out.splitlines()]
    assert status == 0
    assert lines[1] == ["level", "tiles", "triangles", "bound", "samples", "error", "rms"]
    assert [line[3:5] for line in lines[2:5]] == [["0.4", "4,225"], ["0.2", "4,225"], ["0.1", "4,225"]]
    assert out.endswith("ok; 21 tiles checked\n")


def test_a_finding_names_tile_check_and_figure(cli, cooked):
    _, folder = cooked("plain")
    edit_tile(folder, TileId(2, 1, 2), turn_a_triangle_over)
    status, out, _ = cli("verify", folder)
    assert status == 1 and f"{folder}: 2/1/2: winding: 1 of " in out
    status, out, _ = cli("verify", folder, "--json")
    [finding] = json.loads(out)["findings"]
    assert (status, finding["tile"], finding["check"], finding["figure"]) == (1, "2/1/2", "winding", 1)


def test_the_measured_error_is_the_manifests(cooked):
    source, folder = cooked("plain")
    rows = manifest.decode((folder / "manifest.parquet").read_bytes())
    finest = verify(folder, source).tilesets[0].levels[2]
    assert finest.error == pytest.approx(max(row.error for row in rows if row.level == 2), abs=1e-5)


@pytest.mark.parametrize("kind", ["plain", "holed", "globe"])
def test_the_figures_do_not_depend_on_how_the_source_is_cut(cooked, monkeypatch, kind):
    source, folder = cooked(kind)
    whole = verify(folder, source, jobs=1).tilesets[0].levels
    monkeypatch.setattr(accuracy, "PIECE", 700)
    report = verify(folder, source, jobs=2)
    assert report.ok
    for cut, level in zip(report.tilesets[0].levels, whole, strict=True):
        assert (cut.samples, cut.error, cut.rms) == pytest.approx((level.samples, level.error, level.rms))


def test_a_folder_of_assets_is_matched_to_its_tilesets(tmp_path):
    sources, out = tmp_path / "world", tmp_path / "out"
    write_asset(sources / "A.terrain", side=9)
    write_asset(sources / "far/B.terrain", side=17)
    cook(sources, out, effort="fast")
    report = verify(out, sources)
    assert report.ok and [one.levels[0].samples for one in report.tilesets] == [81, 289]
    assert verify(out / "far/B", sources).tilesets[0].levels[0].samples == 289
    (out / "A/layer.json").write_text("{")
    write_asset(sources / "C.terrain", side=9)
    assert found(verify(out, sources)) == {("A", "availability"), ("C", "source")}


def test_a_tile_is_checked_in_its_place_or_alone(cooked, tmp_path):
    _, folder = cooked("plain")
    edit_tile(folder, TileId(2, 1, 1), raise_a_border_vertex)
    assert found(verify(folder / "2/0/1.qm")) == {("2/1/1", "seams")}
    assert verify(folder / "2/3/3.qm").ok
    assert verify(shutil.copy(folder / "2/1/1.qm", tmp_path)).ok
    edit_tile(folder, TileId(2, 1, 1), turn_a_triangle_over)
    assert found(verify(shutil.copy(folder / "2/1/1.qm", tmp_path))) == {("1.qm", "winding")}


def test_another_tools_tileset_is_held_to_the_format_alone(cooked):
    source, folder = cooked("globe")
    edit_layer(folder, lambda layer: layer.pop("cook"))
    (folder / "manifest.parquet").unlink()
    tileset = Tileset(folder)
    tile = tileset.read(name := next(tileset.tiles(tileset.levels[-1])))
    flip_an_edge(tile)
    tileset.path(name).write_bytes(compress(encode(tile)))
    [report] = verify(folder, source).tilesets
    assert not report.findings and {"seams", "horizon"} <= set(report.checks) - {"delaunay", "hash"}
    assert report.levels[-1].bound is None and 10 < report.levels[-1].error < 200


def test_only_checks_the_files_listed_and_their_seams(cooked, tmp_path):
    _, folder = cooked("plain")
    edit_tile(folder, TileId(2, 1, 1), raise_a_border_vertex)
    edit_row(folder, TileId(2, 3, 3), sha256="0" * 64)

    def check(text):
        (tmp_path / "list").write_bytes(text.encode())
        return verify(folder, only=tmp_path / "list")

    assert check("").ok and check("M\t2/2/1.qm\nM\tlayer.json\n").ok
    assert found(report := check("M\t2/0/1.qm\n")) == {("2/1/1", "seams")}
    assert [level.tiles for level in report.tilesets[0].levels] == [0, 0, 1]
    for line in (
        "A\t2/3/3.qm",
        "2/3/3.qm",
        "\ufeffM 2\\3\\3.qm\r\n",
        f"# Hi\n\n{folder}/2/3/3.qm",
        "./2/3/3.qm",
    ):
        assert found(check(line)) == {("2/3/3", "hash")}
    assert found(check("D\t2/0/0.qm\nA\t9/0/0.qm")) == {
        ("2/0/0.qm", "availability"),
        ("9/0/0.qm", "availability"),
    }


def test_only_takes_what_a_build_lists(cli, tmp_path):
    sources, out, changes = tmp_path / "world", tmp_path / "out", tmp_path / "changes"
    edited = write_asset(sources / "A.terrain")
    write_asset(sources / "B.terrain", side=9)
    cook(sources, out, effort="fast")
    step = 'tool = "raise"\namount = 3\ntarget = { mode = "brush", points = [[7, 7]], radius = 3 }'
    (edited / "recipe.toml").write_text(f"[[steps]]\n{step}\n")
    cook(sources, out, effort="fast", changes=changes)
    status, text, _ = cli("verify", out, "--only", changes, "--source", sources, "--json")
    [tileset] = json.loads(text)["tilesets"]
    assert (status, tileset["path"]) == (0, str(out / "A"))
    assert 3 <= sum(level["tiles"] for level in tileset["levels"]) == changes.read_text().count(".qm") < 21


def test_junit_has_a_case_for_each_check(cli, cooked, tmp_path):
    name = "a & c" if WINDOWS else "a <b> & \x01c"
    _, folder = cooked("plain", name)
    for x in (1, 2):
        edit_tile(folder, TileId(2, x, 2), turn_a_triangle_over)
    assert cli("verify", folder, "--junit", tmp_path / "reports/verify.xml").status == 1
    [suite] = root = ElementTree.parse(tmp_path / "reports/verify.xml").getroot()
    assert suite.get("name").endswith(name.replace("\x01", "\ufffd"))
    assert [case.get("name") for case in suite] == verify(folder).tilesets[0].checks
    assert (root.get("tests"), root.get("failures")) == (str(len(suite)), "1")
    lines = suite.find("testcase[@name='winding']/failure").text.splitlines()
    assert [line[:5] for line in lines] == ["2/1/2", "2/2/2"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere"], "nowhere: no such file or folder"),
        (["empty"], "not a tileset"),
        (["heights.npy"], "a source goes after --source"),
        (["out", "--source", "nothing.tif"], "nothing.tif: no such file"),
        (["out", "--set", "mesh.max_error=1"], "name it with --source"),
        (["out", "--only", "none.txt"], "none.txt: No such file"),
        (["out", "--only", "astray.txt"], "astray.txt: line 2: expected a path inside"),
        (["out/0/0/0.qm", "--only", "astray.txt"], "not one tile"),
        (["out", "--junit", "heights.npy/report.xml"], "cannot write"),
    ],
)
def test_bad_input(cli, cooked, tmp_path, monkeypatch, arguments, words):
    cooked("plain")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "astray.txt").write_text("M\t0/0/0.qm\nM\t../0.qm\n")
    np.save("heights.npy", np.zeros((3, 3)))
    status, _, err = cli("verify", *arguments)
    assert status == 2 and words in err


def test_a_source_of_the_wrong_kind(cli, cooked):
    status, _, err = cli("verify", cooked("plain").folder, "--source", cooked("globe", "other").source)
    assert status == 2 and "is georeferenced, unlike the source of" in err


def test_cross_check_says_how_to_get_triangle(cli, cooked, monkeypatch):
    real = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "triangle" else real(name))
    status, _, err = cli("verify", cooked("plain").folder, "--cross-check")
    assert status == 2 and "pip install triangle" in err
