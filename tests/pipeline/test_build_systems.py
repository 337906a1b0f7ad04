"""A real Make and a real Ninja rerun the build when they should, and only then."""

import shlex
import shutil
import time

import pytest

from tests.pipeline.support import COOK, heights, run, write_asset, write_dem

COMMAND = f"{shlex.join(COOK)} build assets -o out --stamp out.stamp --depfile out.d"
BUILD_FILES = {
    "make": ("Makefile", f"out.stamp:\n\t{COMMAND}\n-include out.d\n"),
    "ninja": (
        "build.ninja",
        f"rule cook\n  command = {COMMAND}\n  depfile = out.d\n  deps = gcc\nbuild out.stamp: cook\n",
    ),
}


@pytest.mark.parametrize("tool", BUILD_FILES)
def test_reruns(tmp_path, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    name, text = BUILD_FILES[tool]
    (tmp_path / name).write_text(text)
    hills = write_asset(tmp_path / "assets/My #1 $hills.terrain", heights("hills", 5, 5))
    (hills / "recipe.toml").unlink()
    sheets = tmp_path / "sheets/2026"
    sheets.mkdir(parents=True)
    write_dem(sheets / "a.tif", heights("flat", 5, 5), 400_000, 5_000_000, 1, "EPSG:32632")
    region = write_asset(tmp_path / "assets/region.terrain", heights("flat", 2, 2))
    (region / "terrain.json").unlink()
    (region / "recipe.toml").write_text(
        '[[source]]\nfiles = ["../../sheets/*/*.tif"]\n[tiles]\ntiling = "local"\n'
    )

    def ran():
        result = run(tool, cwd=tmp_path, env={"MAKEFLAGS": ""})
        assert result.returncode == 0, result.stdout + result.stderr
        time.sleep(0.02)  # A tick of the file system's clock.
        return "reused" in result.stdout

    assert ran()
    edits = [
        lambda: (hills / "terrain.json").write_text(
            '{"version": 1, "width": 2, "depth": 2, "heights": [1,2,3,4]}'
        ),
        lambda: (hills / "recipe.toml").write_text("[mesh]\nmax_error = 2\n"),
        lambda: write_dem(sheets / "b.tif", heights("flat", 5, 5), 400_005, 5_000_000, 1, "EPSG:32632"),
        lambda: (sheets / "a.tif").unlink(),
        lambda: write_asset(tmp_path / "assets/new.terrain", heights("flat", 2, 2)),
    ]
    for edit in edits:
        (tmp_path / "unrelated.txt").write_text("")
        assert not ran()
        edit()
        assert ran()
    assert not ran()
