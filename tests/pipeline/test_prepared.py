"""Erosion is done once for all the commands that share a cache, and kept while there is room."""

import pytest

import cook
from cook import store
from cook.editing.erosion import simulation
from cook.pipeline import cache
from cook.sources.cache import DECODED


@pytest.fixture
def erosions(monkeypatch):
    """The years of each erosion that has run."""
    years, erode = [], simulation.erode

    def counted(heights, spacing, settings):
        years.append(settings.years)
        return erode(heights, spacing, settings)

    monkeypatch.setattr(simulation, "erode", counted)
    return years


def recipe(folder, years):
    DECODED.clear()
    (path := folder / "hills.toml").write_text(
        "source = [{ samples = 33, spacing = 8 }]\n"
        'steps = [{ tool = "noise", amplitude = 30, wavelength = 90 },'
        f'{{ tool = "erode", years = {years} }}]\n'
    )
    return path


def test_every_command_reuses_what_a_build_eroded(cli, erosions, tmp_path):
    shared = ("--cache-dir", tmp_path / "cache")
    fresh = cli("query", recipe(tmp_path, 9000), "--at", "90,90").out
    erosions.clear()
    assert cli("build", recipe(tmp_path, 9000), "-o", tmp_path / "out", *shared).status == 0
    folders = sorted((tmp_path / "cache").iterdir())
    for command, *options in (
        ("check",),
        ("bake", "-o", tmp_path / "Baked.terrain"),
        ("export", "-o", tmp_path / "heights.png"),
        ("export", "-o", tmp_path / "mesh.glb"),
        ("export", "-o", tmp_path / "landscape", "--landscape"),
    ):
        assert cli(command, recipe(tmp_path, 9000), *options, *shared).status == 0
    assert cli("query", recipe(tmp_path, 9000), "--at", "90,90", *shared).out == fresh
    assert erosions == [9000]
    assert sorted((tmp_path / "cache").iterdir()) == folders


def test_a_build_reuses_what_a_check_eroded(erosions, tmp_path):
    cook.check(recipe(tmp_path, 9000), cache_dir=tmp_path / "cache")
    for years in (5000, 9000):
        cook.build(recipe(tmp_path, years), tmp_path / "out", cache_dir=tmp_path / "cache").raise_errors()
    assert erosions == [9000, 5000]


def test_earlier_erosions_stay_while_there_is_room(erosions, tmp_path, monkeypatch):
    def build(*settings):
        for years in settings:
            cook.build(recipe(tmp_path, years), tmp_path / "out").raise_errors()

    build(1000, 2000, 3000, 1000)
    assert erosions == [1000, 2000, 3000]
    monkeypatch.setattr(cache, "SPARE_BYTES", 0)
    build(4000, 1000, 2000)
    assert erosions == [1000, 2000, 3000, 4000, 2000]
    names = store.names_in(tmp_path / "out/.cook/store")
    assert sum(name.startswith("prepared-") for name in names) == 2
