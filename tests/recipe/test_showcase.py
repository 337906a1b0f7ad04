"""The Lakeland fixture, which uses erosion, masks, water and roads together."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import shapely

from cook.runtime import HeightSurface
from tests.pipeline.support import cook, findings

LAKELAND = Path(__file__).parents[2] / "fixtures" / "Lakeland.terrain"


@pytest.mark.slow
def test_it_cooks_true_and_its_lines_still_fit_the_eroded_ground(tmp_path):
    assert cook(LAKELAND, tmp_path / "out", effort="fast", settings=["tiles.splat_size=129"]).warnings == []
    assert findings(tmp_path / "out", LAKELAND) == []

    lake = next(
        step for step in tomllib.loads((LAKELAND / "recipe.toml").read_text())["steps"] if "level" in step
    )
    shore = shapely.get_coordinates(shapely.Polygon(lake["points"]).buffer(15).exterior)
    ground = HeightSurface.open(tmp_path / "out")
    above = ground.height(*shore.T) - lake["level"]
    assert 0 < np.median(above) < 5 and (above > -2).mean() > 0.95
    places = {(2300, 3900): "water", (1973, 3088): "road", (3250, 2750): "meadow"}
    assert [ground.material(*place) for place in places] == [*places.values()]
