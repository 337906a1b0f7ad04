"""The preview page in headless Chromium."""

import json
import socket
import tomllib
from urllib.parse import urlsplit

import numpy as np
import pytest

from bench.preview import serving
from cook import new
from cook.preview.report import write_report
from cook.preview.serve import Preview
from cook.preview.server import CESIUM_CDN
from cook.runtime import HeightSurface, Tileset
from tests.authoring.support import ISLAND
from tests.cesium.browser import CESIUM, Page
from tests.verify.support import cook, edit_layer, hills, write_asset, write_dem

pytestmark = pytest.mark.browser

FAST = '[mesh]\neffort = "fast"\n'
TOWER = (
    '[[steps]]\ntool = "raise"\namount = 5\ntarget = { mode = "rect", x0 = 44, z0 = 44, x1 = 56, z1 = 56 }\n'
)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def _window():
    with Page(820, 560) as page:
        yield page


@pytest.fixture
def page(_window):
    yield _window
    _window("goto", "about:blank")
    assert _window("takeProblems") == []


def view(page):
    """The canvas alone, as numbers."""
    page.drawn()
    return np.asarray(page.picture("#view", style="#cards, #marks { opacity: 0 }"), int)


def is_ground(pixels):
    return np.abs(pixels - pixels[0, 0]).sum(axis=2) > 30


def changed(before, after):
    return np.abs(before - after).sum(axis=2) > 24


def point(page, across, down):
    box = page.box("#view")
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def drag(page, start, end, steps=3, button="left"):
    page("mouse.move", *point(page, *start))
    page("mouse.down", {"button": button})
    page("mouse.move", *point(page, *end), {"steps": steps})
    page("mouse.up", {"button": button})


def probe(page, across, down):
    page("mouse.click", *point(page, across, down))
    return card(page)


def height_on(facts):
    return float(facts["Height"].split()[0])


def marker(page):
    """Where its tip is."""
    box = page.box("#marker")
    return box["x"] + box["width"] / 2, box["bottom"]


def card(page):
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
    unused = ("#wireframe", "#facets", "#detail", "[value=plain]")
    assert all(page("isDisabled", control) for control in unused)
    page("uncheck", "#native")
    assert all(page("isEnabled", control) for control in unused)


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
    assert probe(page, 0.3, 0.5) and page.box("#probe")["top"] > page.box("#error")["bottom"]
    assert page.drawn() == version and not changed(after, view(page)).any()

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
    page("check", "[value=look]")  # This keeps the shape.
    page("click", "#copy")
    assert page("evaluate", "navigator.clipboard.readText()") == text
    [step] = tomllib.loads(text)["steps"]
    x0, z0, x1, z1 = (step["target"][key] for key in ("x0", "z0", "x1", "z1"))
    assert np.array([[x0, z0], [x1, z1]]) == pytest.approx(np.sort(clicked, axis=0), abs=0.02)
    assert (asset / "recipe.toml").read_text() == FAST

    (asset / "recipe.toml").write_text(FAST + text)
    page.drawn(after=version)
    red, green, _ = view(page)[260:280, 230:250].T
    assert (red - green).max() < 40  # The tint is gone, so the edit shows.
    page("keyboard.press", "Escape")
    page("waitForSelector", "#draft", {"state": "hidden"})
    z, x = np.mgrid[:65, :65].astype(float)
    inside = (x >= x0) & (x <= x1) & (z >= z0) & (z <= z1)
    cooked = HeightSurface(Tileset(cook(asset, tmp_path / "out"))).height(x, z)
    assert inside.sum() > 50 and np.abs(cooked - (hills(65) - 3 * inside)).max() < 0.101


def test_a_stroke_is_applied_and_undone_and_the_click_card_follows(page, serve, tmp_path):
    asset = write_asset(tmp_path / "Hills.terrain", FAST)
    page("goto", serve(asset, edit=True).page_url)
    version, before = page.drawn(), view(page)
    low = height_on(probe(page, 0.5, 0.5))
    assert marker(page) == pytest.approx(point(page, 0.5, 0.5), abs=1.5) and page("isDisabled", "#undo")
    page("check", "[value=brush]")
    page("fill", "#target [name=radius]", "4")
    page("fill", "#values [name=amount]", "lots")
    drag(page, (0.3, 0.5), (0.7, 0.5), steps=6)
    assert "lots" in drafted(page) and page("isDisabled", "#copy") and page("isDisabled", "#apply")
    page("fill", "#values [name=amount]", "5")
    target = tomllib.loads(text := drafted(page))["steps"][0]["target"]
    xs = [x for x, _ in target["points"]]
    assert (target["mode"], target["radius"]) == ("brush", 4) and len(xs) > 3 and xs == sorted(xs)

    page("dblclick", "#apply")
    version = page.drawn(after=version)
    assert (asset / "recipe.toml").read_text() == f"{FAST}\n{text}"
    assert height_on(card(page)) == pytest.approx(low + 5, abs=0.25)
    assert marker(page)[1] < point(page, 0.5, 0.5)[1] - 10

    assert page("innerText", "#apply") == "Change step 1"
    page("fill", "#values [name=amount]", "3")
    page("keyboard.press", "Enter")
    version = page.drawn(after=version)
    assert height_on(card(page)) == pytest.approx(low + 3, abs=0.25)
    page("keyboard.press", "Control+z")  # The field still has the focus.
    version = page.drawn(after=version)
    assert drafted(page) == text and page("inputValue", "#values [name=amount]") == "5"

    page("click", "#undo")
    page.drawn(after=version)
    assert (asset / "recipe.toml").read_text() == FAST and height_on(card(page)) == low
    page("waitForSelector", "#draft", {"state": "hidden"})
    assert not changed(before, view(page)).any() and page("isHidden", "#error")


def test_an_artist_makes_a_terrain_from_a_new_asset(page, serve, tmp_path):
    def until(name, count):
        """Wait for the recipe to have so many steps or layers on the page, and return them."""
        rows = {"steps": "#step-list", "layers": "#layer-list"}[name]
        page("waitForFunction", f"document.querySelector('{rows}').children.length == {count}")
        return saved().get(name, [])

    def saved():
        page("waitForSelector", "body[aria-busy=false]")
        return tomllib.loads((asset / "recipe.toml").read_text())

    asset = new(tmp_path / "Moor", samples=33)
    new(tmp_path / "Other", samples=9)
    page("goto", serve(tmp_path, edit=True, settings=["mesh.effort=fast"]).page_url)
    page("click", "text=Moor")
    page.drawn()
    assert (page("innerText", "h1"), page("innerText", "#about")) == ("Moor", "Grid · 32 × 32 m")
    page("check", "[value=brush]")
    page("fill", "#values [name=amount]", "2,5")
    for count, across in ((1, 0.4), (2, 0.6)):  # A new shape is a new step, with the last values.
        page("mouse.click", *point(page, across, 0.5))
        page("keyboard.press", "Enter")
        assert until("steps", count)[-1]["amount"] == 2.5
    assert page.box("#draft")["right"] <= page.box("#view")["left"]
    page("fill", "#search", "zzz")
    assert page("isHidden", "#draft")
    page("fill", "#search", "sculpt")
    assert page("inputValue", "#tools") == "raise"
    page("fill", "#search", "texture")
    page("click", "#apply")
    assert until("steps", 3)[2]["layer"] == until("layers", 2)[1]["name"] == "rock"

    page("check", "[value=layers]")
    page("fill", ".layer:nth-child(2) [name=name]", MARKUP)
    page("keyboard.press", "Enter")
    page("fill", ".layer:nth-child(2) [name=tint]", "#c02020")
    assert (
        saved()["layers"][1] == {"name": MARKUP, "tint": "#c02020"} and saved()["steps"][2]["layer"] == MARKUP
    )

    page("check", "[value=properties]")
    assert (
        page("isDisabled", "#apply-properties") and page("isHidden", "#draft") and page("isHidden", "#tools")
    )
    page("fill", "#properties [name=opacity]", "2")
    page("waitForSelector", "#property-fault:has-text('at most 1')")
    page("click", "#revert")
    page("fill", "#properties [name=name]", "Heath")
    page("click", "#apply-properties")
    page("waitForSelector", "h1:has-text('Heath')")
    page("waitForSelector", "#apply-properties:disabled")

    page("reload")
    page.drawn()
    page("check", "[value=steps]")
    page("click", "#step-list li:first-child button")
    first = tomllib.loads(drafted(page))["steps"][0]
    assert (
        first == tomllib.loads((asset / "recipe.toml").read_text())["steps"][0]
        and page("evaluate", "document.images.length") == 0
    )
    page("click", "#arrange [value=down]")
    assert saved()["steps"][1] == first and drafted(page) and page("innerText", "#apply") == "Change step 2"
    page("check", "[value=rect]")
    drag(page, (0.4, 0.45), (0.6, 0.55))
    page("click", "#apply")
    assert saved()["steps"][1]["target"]["mode"] == "rect"
    page("click", "#step-list li:first-child input")
    assert saved()["steps"][0]["enabled"] is False
    page("click", "#arrange [value=delete]")
    assert len(until("steps", 2)) == 2
    page("keyboard.press", "Control+z")
    assert len(until("steps", 3)) == 3
    page("keyboard.press", "Control+Shift+z")
    assert len(until("steps", 2)) == 2 and page("isHidden", "#error")


def test_messages_go_when_their_cause_does(page, tmp_path):
    asset = write_asset(tmp_path / "Hills.terrain", FAST, side=17)
    recipe = asset / "recipe.toml"
    with serving(asset, 0, "--edit") as url:
        page("goto", url)
        version = page.drawn()
        page("fill", "#values [name=amount]", "1")
        page("check", "[value=whole]")
        page("click", "#apply")
        page.drawn(after=version)
        recipe.write_text(recipe.read_text() + "[oops")
        page("click", "#undo")
        page("waitForSelector", "body[aria-busy=false] #error:has-text('not valid TOML')")
        recipe.write_text(FAST + "speed = 1\n")
        page("waitForSelector", "#error:has-text('unknown key')")
        assert "TOML" not in page("innerText", "#error")
        assert page("isDisabled", "#undo") and page("innerText", "#subject") == "New step: raise, all over"
        recipe.write_text(FAST)
        page("waitForSelector", "#error", {"state": "hidden"})
        drafted(page)
    page("click", "#apply")
    page("waitForSelector", "#error:has-text('has stopped')")
    with serving(asset, urlsplit(url).port, "--edit"):
        page("waitForSelector", "#error", {"state": "hidden"})
        assert "open the address" in page("innerText", "#read-only") and page("isHidden", "#apply")


def test_forms_work_before_the_first_cook_and_follow_the_tool_and_the_layers(page, tmp_path):
    def options():
        return page("innerText", "#values [name=layer]").split()

    asset = write_asset(tmp_path / "Hills.terrain", FAST + '[[layers]]\nname = "grass"\n')
    with Preview(asset, port=0, cesium=CESIUM) as preview:
        page("goto", preview.url)
        page("check", "[value=rect]")
        page("waitForSelector", "#target [name=feather]")
        assert page("isVisible", "#progress") and "Metres to add" in page("innerText", "#values")
        next(builds := preview.follow())
        version = page.drawn()
        assert page("isHidden", "#progress") and page("isHidden", "#history")
        page("selectOption", "#tools", "paint")
        assert options() == ["grass"]
        (asset / "recipe.toml").write_text(FAST + '[[layers]]\nname = "moss"\n[[layers]]\nname = "rock"\n')
        next(builds)
        page.drawn(after=version)
        assert options() == ["moss", "rock"]

        page("selectOption", "#tools", "corridor")
        assert page("isChecked", "[value=brush]") and page("innerText", "#target") == ""
        drag(page, (0.3, 0.5), (0.7, 0.5))
        [step] = tomllib.loads(drafted(page))["steps"]
        assert step.keys() == {"tool", "width", "points"} and page("isEnabled", "#copy")
        assert str(asset / "recipe.toml") in page("innerText", "#destination") and page("isHidden", "#apply")


def test_a_restart_on_another_asset_resets_the_view_and_the_card(page, folder, tmp_path):
    with serving(folder) as url:
        page("goto", url)
        version = page.drawn()
        probe(page, 0.5, 0.5)
    larger = cook(write_asset(tmp_path / "Larger.terrain", FAST), tmp_path / "larger")
    with serving(larger, urlsplit(url).port):
        page.drawn(after=version)
        assert page("isHidden", "#probe")
        assert float(probe(page, 0.5, 0.5)["Position"].split(",")[0]) == pytest.approx(32, abs=1)


def test_the_scale_bar_and_north_arrow_are_true_and_the_camera_stays_above_ground(page, serve, tmp_path):
    def position(across):
        return np.array(probe(page, across, 0.5)["Position"].split(","), float)

    flat = FAST + '[[steps]]\ntool = "flat"\nheight = 7\n'
    page("goto", serve(asset := write_asset(tmp_path / "Flat.terrain", flat)).url)
    page.drawn()
    assert page("innerText", "#ticks").startswith("7 m")
    drag(page, (0.5, 0.5), (0.8, 0.5), button="right")
    page.drawn()
    dx, dz = position(0.5 + page.box("#scale")["width"] / page.box("#view")["width"]) - position(0.5)
    assert np.hypot(dx, dz) == pytest.approx(float(page("innerText", "#scale").split()[0]), rel=0.03)
    angle = float(page("getAttribute", "#north", "transform")[7:-1])  # Clockwise, toward the right.
    assert abs(angle) > 30 and angle == pytest.approx(np.degrees(np.arctan2(-dz, dx)), abs=2)

    drag(page, (0.5, 0.5), (0.5, 0.02), button="right")  # To look level, from just above the ground.
    version = page.drawn()
    (asset / "recipe.toml").write_text(flat.replace("7", "20"))
    page.drawn(after=version)
    rows = np.flatnonzero(is_ground(view(page)).any(axis=1))
    assert rows.size and rows.min() > 260  # From underneath, the ground would be well above the middle.


def test_layers_are_drawn_with_their_textures(page, serve, tmp_path):
    def grain(source):
        page("goto", serve(source).url)
        page.drawn()
        page("mouse.move", *point(page, 0.4, 0.56))
        for _ in range(4):
            page("mouse.wheel", 0, -400)
        picture = view(page)[280:350, 170:240]
        assert (picture[..., 1] > picture[..., 0]).mean() > 0.9 and page("isHidden", "#error")  # It is grass.
        return np.abs(np.diff(picture, axis=1)).mean()

    without_images = cook(ISLAND, tmp_path / "out", effort="fast")
    assert grain(ISLAND) > 4 * grain(without_images)


def test_a_click_enlarges_any_picture_of_the_report_within_the_window(page, tmp_path):
    write_report(cook(write_asset(tmp_path / "A.terrain", FAST), tmp_path / "out"), tmp_path / "a.html")
    page("goto", (tmp_path / "a.html").as_uri())
    for column in (1, 2):
        figure = f".meshes figure:nth-child({column})"
        page("click", f"{figure} label")
        large = page.box(f"{figure} img")
        assert (large["x"], large["y"], large["height"]) == (0, 0, 560)
        page("mouse.click", 10, 10)
        small = page.box(f"{figure} img")
        assert small["height"] < 400 and 0 < small["y"] + small["height"] / 2 < 560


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
    assert "npm install cesium@1." in error
    assert page("takeProblems") == [f"refused {CESIUM_CDN}Cesium.js"]


def test_the_page_gives_advice_when_the_download_hangs(page, serve, folder, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr("cook.preview.server.CESIUM_CDN", f"http://127.0.0.1:{silent.getsockname()[1]}/")
        page("goto", serve(folder, cesium=None).url, {"waitUntil": "commit"})
        page("waitForSelector", "#error")
        assert "has still not loaded" in (error := page("innerText", "#error")) and "--cesium" in error
        assert page("innerText", "#activity") == "loading CesiumJS…"
