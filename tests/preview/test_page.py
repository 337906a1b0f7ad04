"""The preview page in headless Chromium."""

import json
import tomllib

import numpy as np
import pytest

from cook.preview.report import write_report
from cook.preview.server import CESIUM_CDN
from cook.runtime import HeightSurface, Tileset
from tests.cesium.browser import Page
from tests.verify.support import cook, edit_layer, hills, write_asset, write_dem

pytestmark = pytest.mark.browser

FAST = '[mesh]\neffort = "fast"\n'
TOWER = (
    '[[steps]]\ntool = "raise"\namount = 5\ntarget = { mode = "rect", x0 = 44, z0 = 44, x1 = 56, z1 = 56 }\n'
)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def _window():
    with Page(800, 560) as page:
        yield page


@pytest.fixture
def page(_window):
    yield _window
    _window("goto", "about:blank")
    assert _window("takeProblems") == []


def view(page):
    """The canvas alone, as numbers."""
    page.drawn()
    return np.asarray(page.picture("#view"), int)[:-40]


def is_ground(pixels):
    return np.abs(pixels - pixels[0, 0]).sum(axis=2) > 30


def changed(before, after):
    return np.abs(before - after).sum(axis=2) > 24


def point(page, across, down):
    box = page.box("#view")
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def drag(page, start, end, steps=3):
    page("mouse.move", *point(page, *start))
    page("mouse.down")
    page("mouse.move", *point(page, *end), {"steps": steps})
    page("mouse.up")


def probe(page, across, down):
    page("mouse.click", *point(page, across, down))
    page("waitForSelector", "#probe[aria-busy=false]")
    lines = page("innerText", "#probe").splitlines()
    return dict(zip(lines[::2], lines[1::2], strict=True))


def drafted(page):
    page("waitForSelector", "#draft[aria-busy=false]")
    return page("textContent", "#step")


@pytest.mark.parametrize("tiling", ["local", "globe"])
def test_both_tilings_draw_in_every_style(page, serve, tmp_path, tiling):
    paint = '[[layers]]\nname = "grass"\n[[layers]]\nname = "snow"\n[[steps]]\ntool = "paint"\n'
    paint += 'layer = "snow"\namount = 255\nmask = { height = [14, 99] }\n'
    asset = write_asset(tmp_path / "Hills.terrain", FAST + paint)
    folder = cook(asset, tmp_path / "out", anchor=(7.66, 45.98) if tiling == "globe" else None)
    page("goto", serve(folder).url)
    pictures = [view(page)]
    assert is_ground(pictures[0]).mean() > 0.15 and page("innerText", "#legend").split() == ["grass", "snow"]
    for control in ("[value=relief]", "[value=level]", "[value=plain]", "#wireframe"):
        page("check", control)
        pictures.append(view(page))
        assert changed(*pictures[-2:]).mean() > 0.02, control
    lit = pictures[3][is_ground(pictures[3])]
    assert np.ptp(np.percentile(lit[:, 0], [1, 99])) > 40  # Plain ground has nothing but its light.
    facts = probe(page, 0.5, 0.5)
    x, z = map(float, facts["Position"].split(","))
    height = HeightSurface(Tileset(folder)).height(x, z)
    assert float(facts["Height"].split()[0]) == pytest.approx(height, abs=0.2)
    assert facts["Material"] in ("grass", "snow") and page("isHidden", "#error")


def test_cesiums_own_provider_draws_a_globe_tileset(page, serve, tmp_path):
    dem = write_dem(tmp_path / "dem.tif", hills(65, 400), 7, 46, 0.002)
    page("goto", serve(cook(dem, tmp_path / "out", effort="fast", gzip=True)).url)
    page.drawn()
    page("check", "#native")
    assert view(page)[150:350, 150:350, 0].std() > 10 and page("isHidden", "#error")


def test_a_saved_edit_appears_and_a_broken_one_leaves_the_terrain(page, serve, tmp_path):
    asset = write_asset(tmp_path / "Hills.terrain", FAST)
    page("goto", serve(asset).url)
    version = page.drawn()
    page("check", "[value=plain]")
    drag(page, (0.5, 0.5), (0.45, 0.4))
    before = view(page)

    (asset / "recipe.toml").write_text(FAST + TOWER)
    version = page.drawn(after=version)
    after = view(page)
    assert 0.003 < changed(before, after).mean() < 0.05  # The camera has not moved.

    (asset / "recipe.toml").write_text(FAST + TOWER.replace("raise", MARKUP))
    page("waitForSelector", "#error")
    assert MARKUP in page("innerText", "#error")
    assert page.drawn() == version and not changed(after, view(page))[250:].any()

    (asset / "recipe.toml").write_text(FAST)
    page.drawn(after=version)
    assert page("isHidden", "#error") and not changed(before, view(page)).any()


def test_a_dragged_rectangle_gives_a_step_that_changes_that_area(page, serve, tmp_path):
    asset = write_asset(tmp_path / "Hills.terrain", FAST)
    page("goto", serve(asset).url)
    version, before = page.drawn(), view(page)
    corners = (0.35, 0.42), (0.6, 0.56)
    clicked = np.array([probe(page, *corner)["Position"].split(",") for corner in corners], float)

    page("check", "[value=rect]")
    page("fill", "#search", "lower")
    page("fill", "#values [name=amount]", "3")
    drag(page, *corners)
    text = drafted(page)
    assert changed(before, view(page))[250:290, 220:260].all()  # It is tinted on the ground.
    page("click", "#copy")
    assert page("evaluate", "navigator.clipboard.readText()") == text
    [step] = tomllib.loads(text)["steps"]
    x0, z0, x1, z1 = (step["target"][key] for key in ("x0", "z0", "x1", "z1"))
    assert np.array([[x0, z0], [x1, z1]]) == pytest.approx(np.sort(clicked, axis=0), abs=0.02)
    assert (asset / "recipe.toml").read_text() == FAST

    (asset / "recipe.toml").write_text(FAST + text)
    page.drawn(after=version)
    z, x = np.mgrid[:65, :65].astype(float)
    inside = (x >= x0) & (x <= x1) & (z >= z0) & (z <= z1)
    cooked = HeightSurface(Tileset(cook(asset, tmp_path / "out"))).height(x, z)
    assert inside.sum() > 50 and np.abs(cooked - (hills(65) - 3 * inside)).max() < 0.101


def test_a_stroke_gives_a_brush(page, serve, tmp_path):
    page("goto", serve(write_asset(tmp_path / "Hills.terrain", FAST)).url)
    page.drawn()
    page("check", "[value=brush]")
    page("fill", "#target [name=radius]", "4")
    drag(page, (0.3, 0.5), (0.7, 0.5), steps=6)
    target = tomllib.loads(drafted(page))["steps"][0]["target"]
    xs = [x for x, _ in target["points"]]
    assert (target["mode"], target["radius"]) == ("brush", 4) and len(xs) > 3 and xs == sorted(xs)


def test_names_stay_text_in_both_pages(page, serve, tmp_path):
    asset = write_asset(
        tmp_path / "Hills.terrain", f"{FAST}[[layers]]\nname = {json.dumps(MARKUP)}\n", side=9
    )
    folder = cook(asset, tmp_path / "out")
    edit_layer(folder, lambda layer: (layer.update(name=MARKUP), layer["cook"].update(name=MARKUP)))
    page("goto", serve(folder).url)
    page.drawn()
    assert page("innerText", "h1") == probe(page, 0.5, 0.5)["Material"] == MARKUP
    assert page("evaluate", "document.images.length") == 0
    write_report(folder, tmp_path / "report.html")
    page("goto", (tmp_path / "report.html").as_uri())
    assert page("innerText", "h1") == MARKUP
    assert page("evaluate", "[...document.images].every((image) => image.naturalWidth > 0)")


def test_the_page_says_when_cesium_cannot_load(page, serve, tmp_path):
    """The driver stops the request for the CDN before it is sent."""
    folder = cook(write_asset(tmp_path / "Hills.terrain", FAST, side=9), tmp_path / "out")
    page("goto", serve(folder, cesium=None).url)
    page("waitForSelector", "#error")
    assert "CesiumJS could not be loaded" in (error := page("innerText", "#error")) and "--cesium" in error
    assert page("takeProblems") == [f"refused {CESIUM_CDN}Cesium.js"]
