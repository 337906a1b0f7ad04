"""The Lakeland fixture, which uses erosion, masks, water and roads together."""

from pathlib import Path

import pytest

from cook import query
from cook.runtime import HeightSurface
from tests.pipeline.support import cook, findings

LAKELAND = Path(__file__).parents[2] / "fixtures" / "Lakeland.terrain"


@pytest.mark.slow
def test_it_cooks_true_and_its_lines_still_fit_the_eroded_ground(tmp_path):
    assert cook(LAKELAND, tmp_path / "out", effort="fast", format="3d-tiles").warnings == []
    assert findings(tmp_path / "out", LAKELAND) == []

    ground = HeightSurface.open(tmp_path / "out")
    assert ground.height(2300, 3900) == pytest.approx(198, abs=0.02)
    places = {(1973, 3088): "road", (3250, 2750): "meadow"}
    assert [ground.material(*place) for place in places] == [*places.values()]
    under, deck = ground.with_decks().heights(2680, 3140)
    assert deck - under > 4 and query(LAKELAND, [(2680, 3140)], masks=["water"]).points[0].masks == {
        "water": 1
    }
