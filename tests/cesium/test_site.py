"""CesiumJS shows a site in other terrain: over it as a parent, and alone in a hole."""

import json
import re

import numpy as np
import pytest
from PIL import Image

from cook.runtime.frame import ground_axes
from cook.tiling import Globe
from tests.cesium.browser import HERE, judge
from tests.cesium.test_cesium import finest, sample, shoot
from tests.ground.bases import FAST, SITE, country, write_country, write_other_base, write_site
from tests.ground.test_base import AS_GIVEN, ring, settings_for
from tests.verify.support import cook

pytestmark = pytest.mark.browser

X, Y = SITE[0] + 0.002, SITE[1] - 0.002  # The site's middle.


def cook_country(folder):
    return cook(
        write_country(folder / "country.tif"), folder / "base", settings=[AS_GIVEN], max_error=1, **FAST
    )


def test_a_site_over_a_parent(tmp_path):
    base = cook_country(tmp_path)
    site = cook(write_site(tmp_path / "site.tif"), tmp_path / "site", settings=settings_for(base), **FAST)
    x, y = np.hstack([ring(0.005), ring(0.012), ring(0.03)])
    assert np.abs(sample(site, x, y)[0] - sample(base, x, y)[0]).max() <= 0.56  # The site's bound.
    found, levels = sample(site, *ring(0.0015))
    assert set(levels) == {finest(site)} and np.abs(found - country(*ring(0.0015)) - 8).max() < 2.5
    near = shoot(site, X, Y - 0.005, float(country(X, Y)) + 300, "--pitch=-35")
    assert near["ok"] and near["deepestLevel"] > 14, near
    assert (far := shoot(site, X, Y, 50_000))["ok"], far


def test_a_parent_whose_tiles_list_their_descendants(tmp_path):
    """CesiumJS must find the parent's tiles through ancestors that the site's replace."""
    base = write_other_base(tmp_path / "base", 13)
    site = cook(write_site(tmp_path / "site.tif"), tmp_path / "site", settings=settings_for(base), **FAST)
    near = shoot(site, X, Y - 0.005, float(country(X, Y)) + 300, "--pitch=-35")
    assert near["ok"] and near["deepestLevel"] > 14, near
    away = shoot(site, X - 0.04, Y, 1300)
    assert away["ok"] and away["deepestLevel"] == 13, away


def test_a_site_alone_fills_the_hole_that_the_manual_cuts(tmp_path):
    """The site lies a little under the base, so it shows only if the hole is cut."""
    cook_country(tmp_path)
    source = write_site(tmp_path / "site.tif", rise=-6)
    site = cook(source, tmp_path / "site", settings=[AS_GIVEN, "tiles.base=none"], format="3d-tiles", **FAST)
    manual = (HERE.parents[1] / "docs/cesium.md").read_text("utf-8")
    _, up, north = ground_axes(np.array(X), np.array(Y))
    view = {
        "globe": True,
        "hole": re.search(r"^const outline = .*?(?=^```)", manual, re.DOTALL | re.MULTILINE)[0],
        "eye": Globe().to_space(np.array(X), np.array(Y), country(X, Y) + 900).tolist(),
        "direction": (-up).tolist(),
        "up": north.tolist(),
    }
    report = judge("tiles3d.mjs", site, "cesium", json.dumps(view), tmp_path / "a.png")
    red, green, blue = np.asarray(Image.open(tmp_path / "a.png").convert("RGB")).astype(int).T
    is_base, is_sky = green > red + 20, (red > green + 100) & (blue > green + 100)
    assert not report["errors"] and is_sky.sum() < 700  # Under a pixel wide, between the two rims.
    assert 0.14 < (~is_base).mean() < 0.2 and not is_base[240, 180]
