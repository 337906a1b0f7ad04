"""Files, `extends`, `--set`, and what is said of a bad recipe."""

import codecs

import numpy as np
import pytest

from cook.errors import InputError
from cook.runtime import HeightSurface
from tests.recipe.support import (
    FLAT,
    opened,
    rect,
    refusal,
    step,
    whole,
    with_overrides,
    write_asset,
    write_dem,
    write_features,
    write_image,
    write_recipe,
)

BAD = """\
version = 1
[mesh]
max_eror = 0.1

[[steps]]
tool = "rase"

[[steps]]
tool = "raise"
amount = "3"
target = { mode = "brush", points = [
    [1, 2],
    [3, "x"],
], radius = -1 }

[[steps]]
tool = "corridor"
file = "roads.geojson"
width = "lanes"

[[steps]]
tool = "stamp"
file = "gone.png"

[[breaklines]]
file = "broken.geojson"
"""


def with_text(folder, text):
    asset = write_asset(folder, FLAT)
    (asset / "recipe.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return asset


def test_all_errors_are_listed_in_one_run(tmp_path):
    asset, line = with_text(tmp_path, BAD), [[0, 0], [9, 9]]
    write_features(
        asset / "roads.geojson",
        ("LineString", line, {"lanes": "7,5 m"}),
        ("LineString", line, {"name": "High St", "lanes": "wide"}),
        ("LineString", line),
    )
    write_features(asset / "broken.geojson", ("LineString", line), ("LineString", [[1, 1]], {"name": "Stub"}))
    assert refusal(asset).replace("recipe.toml: ", "").splitlines() == [
        "the recipe has 8 errors",
        "  line 3: mesh.max_eror: unknown key; did you mean `max_error`?",
        '  line 6: step 1 (rase): tool: unknown tool "rase"; did you mean `raise`?',
        '  line 10: step 2 (raise): amount: expected a number, found "3"',
        '  line 13: step 2 (raise): target.points[1][1]: expected a number, found "x"',
        "  line 14: step 2 (raise): target.radius: expected more than 0, found -1",
        '  line 16: step 3 (corridor): roads.geojson: feature 2 ("High St"): property "lanes": '
        'expected a number from 0.001 to 10000, found "wide"',
        '    roads.geojson: feature 3: has no property "lanes"; give it one, or give `default_width`',
        "  line 23: step 4 (stamp): file: no such file: gone.png",
        '  line 25: [[breaklines]] 1: broken.geojson: feature 2 ("Stub"): coordinates: '
        "expected at least 2 positions, found 1",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nversion = 2\nnew = 1", "line 2: version: expected 1, found 2"),
        ("[step]", "line 1: step: unknown key; did you mean `steps`?"),
        ('[steps]\ntool = "flat"', "line 1: steps: expected a list of tables; write [[steps]] with double"),
        ("[[mesh]]", "line 1: mesh: expected a table"),
        ("[[steps]]\nheight = 1", "line 1: step 1: `tool` is missing; expected one of corridor, erode,"),
        ('[[steps]]\ntool = "raise"', "line 1: step 1 (raise): `amount` is missing (Metres to add)"),
        ('[[steps]]\ntool = "flat"\nheight = nan', "line 3: step 1 (flat): height: expected a finite number"),
        ('[[steps]]\ntool = "flat"\nheight = true', "height: expected a number, found true"),
        (
            '[[steps]]\ntool = "flat"\n[steps.target]\nmode = "disc"',
            "line 4: step 1 (flat): target.mode: unknown",
        ),
        ('[[steps]]\ntool = "flat"\nmask.height = [2, 1]', "mask.height: expected [lowest, highest], found"),
        ('[[steps]]\ntool = "hole"', "target: a hole in the whole terrain leaves nothing"),
        ('[[steps]]\ntool = "smooth"\nradius = 5000', "`radius` is over the limit of 1,024 samples"),
        ("[[breaklines]]\npoints = [[0, 0], [1, 1, 1]]", "some points have a height and some none"),
        (
            "[[breaklines]]\npoints = [[0, 0], [1, 1]]\nbezier = true",
            "line 2: [[breaklines]] 1: points: cubic",
        ),
        ("[[breaklines]]\npoints = [[0, 0], [1, 1]]\ncrs = 4326", "`crs` needs a georeferenced terrain"),
        ('[[breaklines]]\nfile = "file:///a.json"', "is no local file; only sources are fetched"),
        ("[tiles.clip]\npoints = [[0, 0], [9, 9]]", "to cook along a line, give `distance`"),
        ("[tiles.clip]\npoints = [[50, 50], [60, 50], [60, 60]]", "line 1: tiles.clip: misses the terrain"),
        ("[tiles]\nanchor = [7]", "line 2: tiles.anchor: expected a list of two numbers, found [7]"),
        ("[water]", "`sea_level`, `raster`, `file` or `points` is missing"),
        ('[[source]]\nfiles = ["dem/*.tif"]', "line 2: [[source]] 1: files: dem/*.tif: no source matches"),
        ("[mesh]\neffort = best", "line 2, column 10: not valid TOML: invalid value; text goes in quotes"),
        ("version =\xa01", "remove the invisible character U+00A0"),
        ("[mesh]\neffort = “best”", "use straight quotes"),
        ('extends = "C:\\Users\\a.toml"', "write a path with / or in 'single quotes'"),
        ('extends = "recipe.toml"', "line 1: extends: recipes extend one another in a cycle"),
        ('\nextends = "gone.toml"', "line 2: extends: no such file"),
        ("a = " + "[" * 5000 + "]" * 5000, "nest deeper than the limit of 64"),
        ("a" + ".a" * 50_000 + " = 1", "nest deeper than the limit of 64"),
        ("a = " + "9" * 5000, "holds an integer with thousands of digits"),
        (b"# \xff\n", "line 1: is not UTF-8 text"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_fault_is_placed_and_explained(tmp_path, text, message):
    found = refusal(with_text(tmp_path, text))
    assert found.startswith("recipe.toml: ") and message in found and "\n" not in found


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_recipes_are_read_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "Bäche [1]").mkdir()
    write_image(tmp_path / "Bäche [1]" / "m.png", [[255]])
    text = "version = 1.0\n[[steps]]\ntool = 'noise'\noctaves = 2.0\nmask.image = '..\\Bäche [1]\\m.png'\n"
    asset = with_text(tmp_path, codecs.encode(text.replace("\n", "\r\n"), encoding))
    (asset / "recipe.toml").rename(asset / "Recipe.TOML")
    assert whole(opened(asset)).any()


def test_later_settings_win_and_steps_add_up(tmp_path):
    def lift(amount):
        return [step("raise", amount=amount)]

    tiles = {"tile_cells": 16, "base_height": 1, "max_level": 1, "gzip": True}
    write_recipe(tmp_path / "studio.toml", mesh={"max_error": 9, "detail": 3}, tiles=tiles, steps=lift(1))
    asset = write_asset(
        tmp_path, FLAT, extends="../studio.toml", tiles={"tile_cells": 32, "base_height": 2}, steps=lift(2)
    )
    extra = write_recipe(
        tmp_path / "x" / "extra.toml", tiles={"base_height": 3, "max_level": 3}, steps=lift(3)
    )
    settings = ("tiles.max_level=4", "mesh.max_error = 4", "mesh.effort=best", "tiles.anchor=7.5,46")
    flags = (("mesh.max_error", 5.0), ("tiles.gzip", None))
    recipe = with_overrides(asset, extra, settings, flags).recipe
    assert recipe.mesh.model_dump() == {"max_error": 5, "effort": "best", "detail": 3}
    expected = {"gzip": True, "tile_cells": 32, "base_height": 3, "max_level": 4, "anchor": (7.5, 46)}
    assert recipe.tiles.model_dump(exclude_unset=True) == expected
    assert [tool.amount for tool in recipe.steps] == [1, 2, 3]


def test_paths_and_errors_belong_to_the_file_that_has_them(tmp_path):
    base = write_recipe(tmp_path / "studio" / "base.toml", mesh={}, breaklines=[{"file": "a.json"}])
    write_features(tmp_path / "studio" / "a.json", ("LineString", [[0, 0], [9, 9]]))
    asset = write_asset(tmp_path, FLAT, extends="../studio/base.toml")
    assert [line.label for line in opened(asset).breaklines] == ["a.json: feature 1"]

    write_recipe(base, mesh={"detail": 0}, steps=[step("flat"), step("flat", depth=1)])
    asset = write_asset(tmp_path, FLAT, extends="../studio/base.toml", steps=[step("smooth", radius=1e5)])
    places = [line.split(": ")[:3] for line in refusal(asset).splitlines()[1:]]
    assert places == [
        ["  ../studio/base.toml", "line 1", "mesh.detail"],
        ["  ../studio/base.toml", "line 2", "step 2 (flat)"],
        ["  recipe.toml", "line 2", "step 1 (smooth)"],
    ]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("mesh.max_eror=1", "mesh.max_eror: unknown key; did you mean `max_error`?"),
        ("msh.max_error=1", "msh: unknown key; did you mean `mesh`?"),
        ("mesh.max_error=fine", 'mesh.max_error: expected a number, found "fine"'),
        ("mesh.max_error=", 'mesh.max_error: expected a number, found ""'),
        ("source.band=0", "source.band: expected at least 1, found 0"),
        ("max_error=1", "expected TABLE.KEY=VALUE, such as mesh.max_error=0.5"),
        ("mesh.max_error", "expected TABLE.KEY=VALUE, such as mesh.max_error=0.5"),
        ("steps.seed=1", "[[steps]] cannot be set by key; add entries with --recipe FILE"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, setting, message):
    assert refusal(write_asset(tmp_path, FLAT), settings=(setting,)) == f"--set {setting}: {message}"


def test_a_source_setting_reaches_every_group_and_an_asset_s_own_heights(tmp_path):
    write_asset(tmp_path, FLAT, steps=[step("raise", rect(0, 0, 0, 0), amount=1)])
    groups = [{"files": "A.terrain"}, {"files": ["A.terrain"], "offset": [30, 0]}]
    for path in (write_recipe(tmp_path / "world.toml", source=groups), tmp_path / "A.terrain"):
        heights = whole(with_overrides(path, settings=("source.height_offset=5",)))
        assert set(heights[~np.isnan(heights)]) == {5, 6}


def test_a_recipe_needs_a_source_and_cannot_be_its_own(tmp_path):
    assert "has no [[source]]" in refusal(write_recipe(tmp_path / "a.toml", mesh={}))
    assert "did you mean `source`" in refusal(write_recipe(tmp_path / "a.toml", sources=[{"files": "b"}]))
    assert "in a cycle" in refusal(write_recipe(tmp_path / "a.toml", source=[{"files": "a.toml"}]))


def test_a_bad_source_is_listed_with_the_other_errors(tmp_path):
    recipe = write_dem(tmp_path, FLAT, "EPSG:4326", 7, 46, 0.01, steps=[step("flat"), step("raise")])
    (tmp_path / "dem.tif").write_bytes(b"II*\0")
    first, second = refusal(recipe).splitlines()[1:]
    assert "dem.tif" in first and "`amount` is missing" in second


def test_extends_takes_a_list_and_reads_a_shared_base_once(tmp_path):
    files = {
        "base": '[[source]]\nsamples = 5\n[[steps]]\ntool = "raise"\namount = 1',
        "ann": 'extends = "base.toml"\n[[steps]]\ntool = "flat"\nheight = 10\nmask = { height = [1, 1] }',
        "bo": 'extends = ["base.toml"]\n[[steps]]\ntool = "raise"\namount = 100',
        "world": 'extends = ["ann.toml", "bo.toml"]',
        "lost": 'extends = ["ann.toml", "cy.toml"]',
        "loop": 'extends = ["ann.toml", "loop.toml"]',
    }
    for name, text in files.items():
        (tmp_path / f"{name}.toml").write_text(text)
    assert HeightSurface.open(tmp_path / "world.toml").height(2, 2) == 110
    for name, cause in (("lost", r"line 1: extends: .*cy\.toml"), ("loop", "in a cycle")):
        with pytest.raises(InputError, match=cause):
            HeightSurface.open(tmp_path / f"{name}.toml")
