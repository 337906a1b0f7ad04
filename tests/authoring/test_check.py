import json
import random

import numpy as np
from PIL import Image

from cook.api.bake import bake
from cook.api.check import check
from cook.api.new import new
from tests.authoring.support import FIXTURES, ISLAND, QUARRY, copy_of, files_in
from tests.paint.support import paint, rect, write_asset


def test_the_fixtures_pass_strictly_and_nothing_is_written(cli):
    before = files_in(FIXTURES)
    result = cli("check", "--strict", FIXTURES)
    assert result.status == 0 and "Island: ok" in result.out and "Quarry: ok" in result.out
    assert files_in(FIXTURES) == before


def test_a_missing_readme_fails_but_its_letter_case_is_free(cli, tmp_path):
    folder = new(tmp_path / "A", samples=3)
    (folder / "README.md").rename(folder / "Readme.MD")
    assert cli("check", folder).status == 0
    (folder / "Readme.MD").unlink()
    result = cli("check", folder)
    assert result.status == 1 and "has no README.md" in result.err


def test_a_warning_fails_only_a_strict_check(cli, tmp_path):
    folder = write_asset(tmp_path, np.zeros((3, 3)), steps=[{"tool": "flat", "target": rect(50, 50, 60, 60)}])
    lenient = cli("check", folder)
    assert lenient.status == 0 and "warning: " in lenient.err
    assert cli("check", "--strict", folder).status == 1


def test_all_faults_of_all_assets_come_in_one_run(cli, tmp_path):
    copy_of(ISLAND, tmp_path)
    broken = copy_of(QUARRY, tmp_path)
    (broken / "terrain.json").write_text('{"width": 2, "depth": 2, "heights": [0, 0, 0]}')
    (broken / "recipe.toml").write_text('[mesh]\nmax_eror = 1\n[[steps]]\ntool = "rase"\n')
    result = cli("check", tmp_path, "--json")
    island, quarry = json.loads(result.out)["assets"]
    assert result.status == 2 and island["ok"] and not quarry["ok"]
    assert all(fault in result.err for fault in ("max_error", "raise", "expected 2 × 2 = 4 numbers, found 3"))


def test_a_broken_sum_is_named_by_its_sample_and_layers(cli, tmp_path):
    layers = [{"name": "grass"}, {"name": "rock"}]
    source = write_asset(tmp_path, np.zeros((9, 9)), layers=layers, steps=[paint("rock", amount=55)])
    baked = bake(source, tmp_path / "B").path
    weights = np.array(Image.open(image := baked / "paint" / "1-rock" / "0_0.png"))
    weights[3, 7] = 60
    Image.fromarray(weights).save(image)
    result = cli("check", baked)
    assert result.status == 2 and "sample (7, 3): grass 200 + rock 60 = 260, not 255" in result.err


def test_damage_to_any_file_of_a_baked_asset_is_a_result(tmp_path):
    layers, noise = [{"name": "grass"}, {"name": "rock"}], {"tool": "paint-noise", "layer": "rock"}
    source = write_asset(tmp_path, np.zeros((9, 9)), layers=layers, steps=[noise | {"wavelength": 3}])
    baked, dice = bake(source, tmp_path / "B", parquet=True).path, random.Random(1)
    for name, data in sorted(files_in(baked).items()):
        refusals = 0
        for _ in range(10):
            at = dice.randrange(len(data))
            (baked / name).write_bytes(data[:at] + dice.choice([b"", dice.randbytes(1) + data[at + 1 :]]))
            refusals += not check(baked)[0].ok
        (baked / name).write_bytes(data)
        assert refusals or name.suffix == ".md"
