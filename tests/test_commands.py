"""What holds for every command."""

import os
import shutil
from importlib.metadata import version

import pytest

from cook.cli import COMMANDS
from tests.system import symlink
from tests.verify.support import cook, hills, write_asset, write_dem

PAINT = '[[layers]]\nname = "grass"\n[[layers]]\nname = "rock"\n'

# Each line ends with the option that names an output, and is tried with each of the inputs beside it.
OVERWRITES = {
    "build r.toml -o out --stamp": "r.toml dem.tif out/layer.json",
    "build r.toml -o out --depfile": "r.toml dem.tif",
    "build r.toml -o out --changes": "r.toml dem.tif out/manifest.parquet",
    "build r.toml -o": "r.toml dem.tif",
    "verify out --source r.toml --junit": "r.toml dem.tif out/layer.json out/0/0/0.qm",
    "verify out --source dem.tif --junit": "link.png",
    "verify out/layer.json --junit": "out/manifest.parquet",
    "verify out/0/0/0.qm --junit": "out/0/0/0.qm out/layer.json",
    "verify out --only list.txt --junit": "list.txt",
    "verify out --source r.toml --recipe extra.html --junit": "extra.html",
    "report out --source r.toml --recipe extra.html -o": "extra.html",
    "export r.toml -o": "link.png link.glb",
    "export painted -o": "SPLAT",
    "publish out site --changes": "out/layer.json",
    "publish out": "out out/0",
    "bake Hills.terrain -o": "Hills.terrain",
    "new": "Hills.terrain",
}
NO_OUTPUT_FILE = {"check", "diff", "inspect", "query", "serve", "set", "tools"}  # `set` edits in place.


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    write_dem(home / "dem.tif", hills(9), 500_000, 5_000_000, 10, "EPSG:32632")
    (home / "r.toml").write_text('[[source]]\nfiles = ["dem.tif"]\n[tiles]\ntiling = "local"\n')
    (home / "list.txt").write_text("layer.json\n")
    (home / "extra.html").write_text("# A recipe with an odd name.\n")
    cook(home / "r.toml", home / "out")
    cook(write_asset(home / "Hills.terrain", PAINT, side=9), home / "painted")
    return home


@pytest.mark.parametrize("line", OVERWRITES)
def test_no_output_overwrites_an_input(cli, home, tmp_path, monkeypatch, line):
    monkeypatch.chdir(here := shutil.copytree(home, tmp_path / "here"))
    for name in OVERWRITES[line].split():
        if name.startswith("link."):
            symlink(here / name, "dem.tif")
    before = {
        file: file.read_bytes() for file in here.rglob("*") if file.is_file() and ".cook" not in file.parts
    }
    splat = next(here.glob("painted/**/*.png"))
    for name in OVERWRITES[line].split():
        result = cli(*line.split(), splat if name == "SPLAT" else name)
        assert result.status == 2 and os.path.normpath(
            splat if name == "SPLAT" else name
        ) in result.err.replace("/", os.sep)
        assert {file: file.read_bytes() for file in before} == before


def test_every_command_is_tried():
    assert {line.split()[0] for line in OVERWRITES} | NO_OUTPUT_FILE == set(COMMANDS)


def test_a_report_inside_the_tileset_can_be_written_again(cli, home, tmp_path):
    out = shutil.copytree(home / "out", tmp_path / "out")
    assert [cli("verify", out, "--junit", out / "report.xml").status for _ in range(2)] == [0, 0]


def test_version(cli):
    assert cli("--version") == (0, f"cook {version('terrain-cook')}\n", "")
