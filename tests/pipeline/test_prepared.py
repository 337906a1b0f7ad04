"""Erosion is done once for all the commands that share a cache, and kept while there is room."""

import pytest

import cook
from cook import store
from cook.pipeline import cache
from cook.sources.cache import DECODED
from tests.pipeline.support import newly_prepared


def recipe(folder, years):
    DECODED.clear()
    (path := folder / "hills.toml").write_text(
        "source = [{ samples = 33, spacing = 8 }]\n"
        'steps = [{ tool = "noise", amplitude = 30, wavelength = 90 },'
        f'{{ tool = "erode", years = {years} }}]\n'
    )
    return path


@pytest.mark.parametrize(
    "command",
    [
        "check",
        "bake -o Baked.terrain",
        "export -o heights.png",
        "export -o mesh.glb",
        "export -o landscape --landscape",
        "query --at 90,90",
    ],
)
def test_every_command_shares_its_erosions_with_builds(cli, tmp_path, monkeypatch, command):
    def erosions(command, years, folder):
        """How many a command makes."""
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        name, *options = command.split()
        assert cli(name, recipe(tmp_path, years), *options, "--cache-dir", tmp_path / "cache").status == 0
        return newly_prepared(tmp_path / "cache/.cook-store")

    assert erosions(command, 9000, "a") == 1
    assert erosions("build -o out", 5000, "b") == 1
    assert erosions("build -o out", 9000, "c") == 0
    folders = sorted((tmp_path / "cache").iterdir())
    assert erosions(command, 5000, "d") == 0
    assert sorted((tmp_path / "cache").iterdir()) == folders


def test_a_cached_erosion_gives_the_same_heights(cli, tmp_path):
    fresh = cli("query", recipe(tmp_path, 9000), "--at", "90,90").out
    cook.check(recipe(tmp_path, 9000), cache_dir=tmp_path / "cache")
    assert (
        cli("query", recipe(tmp_path, 9000), "--at", "90,90", "--cache-dir", tmp_path / "cache").out == fresh
    )


def test_earlier_erosions_stay_while_there_is_room(tmp_path, monkeypatch):
    def erosions(years):
        cook.build(recipe(tmp_path, years), tmp_path / "out").raise_errors()
        return newly_prepared(tmp_path / "out/.cook/store")

    assert [erosions(years) for years in (1000, 2000, 3000, 1000)] == [1, 1, 1, 0]
    monkeypatch.setattr(cache, "SPARE_BYTES", 0)
    assert [erosions(years) for years in (4000, 1000, 2000)] == [1, 0, 1]
    names = store.names_in(tmp_path / "out/.cook/store")
    assert sum(name.startswith("prepared-") for name in names) == 2
