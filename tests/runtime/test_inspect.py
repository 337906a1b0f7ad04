import json
import shutil

import pytest

from cook.api.inspect import inspect
from tests.authoring.support import FIXTURES, ISLAND, QUARRY


def test_an_asset(cli):
    facts = inspect(QUARRY)
    assert (facts["kind"], facts["chunks"], facts["steps"]) == ("asset", 11, ["terrace", "hole"])
    assert facts["extent"] == {"x": [-64, 64], "z": [-32, 64]} and facts["heights"] == [0, 31.74]
    assert inspect(QUARRY, settings=["mesh.max_error=3"])["max_error"] == 3
    assert "grass, sand, rock, path, snow" in cli("inspect", ISLAND).out


def test_a_folder(cli):
    names = {entry["name"] for entry in json.loads(cli("inspect", FIXTURES, "--json").out)["entries"]}
    assert names >= {"Island", "Quarry"}


def test_a_tileset_has_the_same_figures_without_its_manifest(cli, quarry, tmp_path):
    facts = inspect(quarry)
    assert facts["bytes"] == sum(path.stat().st_size for path in quarry.glob("*/*/*.qm"))
    assert [level["tiles"] for level in facts["levels"]] == [1, 4, 11, 44]
    assert [level["bound"] for level in facts["levels"]] == [0.8, 0.4, 0.2, 0.1]
    assert facts["transform"]["position"] == [400, 0, -120] and facts["extent"] == inspect(QUARRY)["extent"]
    copy = shutil.copytree(quarry, tmp_path / "copy")
    (copy / "manifest.parquet").unlink()
    assert inspect(copy)["triangles"] == facts["triangles"]
    (copy / "3/0/0.qm").unlink()
    assert inspect(tmp_path)["entries"][0]["levels"][3]["missing"] == 1
    assert f"{facts['triangles']:,}" in cli("inspect", quarry).out


def test_a_tile(cli, island, quarry, tmp_path):
    facts = inspect(island / "0/0/0.qm")
    assert facts["extensions"] == ["octvertexnormals", "materials"] and not facts["gzip"]
    assert facts["triangles"] == inspect(island)["levels"][0]["triangles"]
    assert inspect(quarry / "0/0/0.qm")["gzip"]
    (cut := tmp_path / "cut.terrain").write_bytes((island / "0/0/0.qm").read_bytes()[:200])
    result = cli("inspect", cut)
    assert result.status == 2 and "cut.terrain: truncated" in result.err


@pytest.mark.conformance
def test_public_tiles(cli, outside):
    folder = outside / "public-tiles"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        facts = json.loads(cli("inspect", folder / name, "--json").out)
        assert (facts["vertices"], facts["triangles"]) == (expected["vertexCount"], expected["triangleCount"])
        assert (facts["gzip"], facts["edges"]) == (expected["gzip"], expected["edgeCounts"])
