import json
import shutil

import numpy as np
import pytest

from cook.api.build import build
from cook.api.diff import diff
from cook.runtime import HeightSurface
from tests.paint.support import paint, rect, write_asset
from tests.runtime.synthetic import random_tileset
from tests.system import with_slashes


def cook(folder, *steps, **recipe):
    folder.mkdir(parents=True)
    source = write_asset(folder, np.full((65, 65), 3.0), steps=list(steps), **recipe)
    build([source], folder / "out").raise_errors()
    return folder / "out"


@pytest.fixture(scope="module")
def level(tmp_path_factory):
    return cook(tmp_path_factory.mktemp("diff") / "level")


def test_gzip_is_no_change(cli, level, tmp_path):
    result = cli("diff", level, cook(tmp_path / "b", tiles={"gzip": True}))
    assert result.status == 0 and "0 changed, 21 unchanged" in result.out and "change: none" in result.out


def test_the_largest_change_has_its_place_and_fails_past_the_tolerance(cli, level, tmp_path):
    dented = cook(tmp_path / "b", {"tool": "lower", "amount": 2, "target": rect(40, 9, 40, 9)})
    result = cli("diff", level, dented, "--tolerance", 1.5, "--json")
    facts = json.loads(result.out)
    assert result.status == 1 and facts["changed"] == ["0/0/0", "1/1/1", "2/2/3"]
    assert facts["largest"] == pytest.approx(
        {"x": 40, "z": 9, "before": 3, "after": 1, "tile": "2/2/3"}, abs=0.1
    )
    assert cli("diff", dented, level, "--tolerance", 2.2).status == 0


@pytest.mark.parametrize(
    ("hole", "gone"), [(rect(-1, -1, 16, 16), ["2/0/3"]), (rect(5.2, 5.2, 5.5, 5.5), [])]
)
def test_ground_that_comes_or_goes_fails_at_any_tolerance(cli, level, tmp_path, hole, gone):
    holed = cook(tmp_path / "b", {"tool": "hole", "target": hole})
    assert diff(level, holed).removed == diff(holed, level).added == gone
    for pair, word in (((level, holed), "removed"), ((holed, level), "added")):
        result = cli("diff", *pair, "--tolerance", 100)
        assert result.status == 1 and f"ground {word} at" in result.out


def test_paint_changes_tiles_but_no_height(tmp_path):
    layers = [{"name": "a"}, {"name": "b"}]
    tinted = cook(tmp_path / "b", paint("b", rect(5, 5, 9, 9), amount=40), layers=layers)
    found = diff(cook(tmp_path / "a", layers=layers), tinted)
    assert "2/0/3" in found.changed and found.within(0)


@pytest.mark.parametrize("seed", range(3))
def test_no_place_changes_more_than_the_largest_change(tmp_path, seed):
    old = random_tileset(tmp_path / "a", seed, depth=1, roughness=1)
    new = random_tileset(tmp_path / "b", seed + 9, depth=2, roughness=1)
    largest = diff(old.folder, new.folder).largest
    x, z = np.random.default_rng(seed).uniform([-10, -7.1], [91.3, 70], (200_000, 2)).T
    sampled = np.abs(HeightSurface(new).height(x, z) - HeightSurface(old).height(x, z)).max()
    assert 0.8 * abs(largest.by) < sampled <= abs(largest.by)


def test_folders_of_tilesets_are_compared_by_name(level, tmp_path):
    for name in ("a/Kept", "a/Gone", "b/Kept"):
        shutil.copytree(level, tmp_path / name)
    found = diff(tmp_path / "a", tmp_path / "b")
    assert (found.unchanged, found.removed[0], len(found.removed)) == (21, "Gone/0/0/0", 21)
    assert not found.within(1000)


def test_what_cannot_be_compared_is_an_error(cli, level, anchored, tmp_path):
    def refusal(other):
        result = cli("diff", level, other)
        assert result.status == 2
        return result.err

    copy = shutil.copytree(level, tmp_path / "copy")
    assert "different kinds" in refusal(anchored[1]) and "no such file" in refusal(tmp_path / "none")
    (copy / "1/0/1.qm").write_bytes(b"cut")
    assert "1/0/1.qm: truncated" in with_slashes(refusal(copy))
    (copy / "UNFINISHED").touch()
    assert "unfinished" in refusal(copy)
