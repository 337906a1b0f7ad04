"""From a drawn shape and a filled form to a step."""

import base64
import tomllib

import numpy as np
import pytest

from cook.editing.tool import registry
from cook.preview.forms import catalogue
from tests.preview.support import ask, draft, outcome
from tests.verify.support import hills, write_dem

LAYERS = '[[layers]]\nname = "grass"\n[[layers]]\nname = "1"\n'
STROKE = {"mode": "brush", "points": [[2, -3], [9, -3], [9, -7]], "target": {"radius": "5"}}


def step_of(answer):
    assert answer["fault"] is None
    [step] = tomllib.loads(answer["text"])["steps"]
    return step


def test_a_drag_and_a_form_make_a_step(serve, folder):
    preview = serve(folder)
    answer = draft(preview, values={"amount": "2.5"}, target={"feather": " 1"})
    target = {"mode": "rect", "x0": 2, "z0": 3, "x1": 9, "z1": 7, "feather": 1}
    assert tomllib.loads(answer["text"]) == {"steps": [{"tool": "raise", "target": target, "amount": 2.5}]}
    assert answer["fault"] is None and answer["mask"]["rect"][0] <= 2
    assert "amount" in draft(preview, values={"amount": "lots"})["fault"]
    road = draft(preview, mode="brush", tool="corridor", target={"radius": "1"}, values={"width": "2"})
    assert tomllib.loads(road["text"])["steps"] == [
        {"tool": "corridor", "width": 2, "points": [[2, 3], [9, 7]]}
    ]
    for body in ("", "{}", '{"mode": "rect", "points": []}'):
        assert ask(preview.url, "/_preview/step", "POST", body).status == 422


def test_a_step_on_a_dem_is_in_its_own_crs(serve, tmp_path):
    dem = write_dem(tmp_path / "dem.tif", hills(20), 499_000, 1900, 100, "EPSG:32631")
    preview = serve(dem, settings=["mesh.effort=fast"])
    outcome(preview)
    [step] = tomllib.loads(draft(preview, points=[[3, 0], [3.001, 0.001]])["text"])["steps"]
    corners = [step["target"][key] for key in ("x0", "z0", "x1", "z1")]
    assert corners == pytest.approx([500_000, 0, 500_111.3, 110.5], abs=0.1)


def test_every_tool_has_a_form_that_starts_out_valid(serve, asset):
    (asset / "recipe.toml").write_text(LAYERS)
    outcome(preview := serve(asset))
    tools = catalogue()["tools"]
    assert [tool["name"] for tool in tools] == list(registry())
    for tool in tools:
        fields = tool["fields"]
        values = {one["name"]: "grass" if one["name"] == "layer" else one["value"] for one in fields}
        error = draft(preview, **STROKE, tool=tool["name"], values=values)["fault"]
        assert error is None or "no such file" in error, tool["name"]
        assert all(field["label"] and field["about"] for field in fields)
        assert sum(field["section"] == "main" for field in fields) <= 6


def test_fields_have_units_and_none_repeats_the_drawn_shape():
    forms = catalogue()
    [road] = [tool for tool in forms["tools"] if tool["name"] == "corridor"]
    fields = {field["name"]: field for field in road["fields"] + forms["targets"]["brush"]}
    assert not {"bezier", "points", "file", "crs"} & fields.keys()
    units = [fields[name]["unit"] for name in ("width", "bank_slope", "mask.slope", "levels")]
    assert units == ["m", "m/m", "°", ""]
    assert [fields[name]["section"] for name in ("width", "tolerance", "mask.slope")] == [
        "main",
        "more",
        "mask",
    ]


def test_nested_fields_and_text_that_looks_like_a_number(serve, asset):
    (asset / "recipe.toml").write_text(LAYERS)
    outcome(preview := serve(asset))
    values = {"layer": "1", "mask.slope": "30, 90", "mask.invert": "true"}
    step = step_of(draft(preview, mode="whole", tool="paint", values=values))
    assert step == {"tool": "paint", "layer": "1", "mask": {"slope": [30, 90], "invert": True}}


def test_a_road_is_tinted_at_its_width_and_a_lake_inside_its_outline(serve, folder):
    def tinted_area(answer):
        west, south, east, north = answer["mask"]["rect"]
        weights = np.frombuffer(base64.b64decode(answer["mask"]["weights"]), np.uint8)
        return (east - west) * (north - south) * weights.mean() / 255

    preview = serve(folder)
    road = draft(preview, mode="brush", points=[[2, -3], [12, -3]], tool="corridor", values={"width": "2"})
    assert tinted_area(road) == pytest.approx(2 * 10 + np.pi, rel=0.01)
    assert tinted_area(draft(preview, **STROKE, tool="lake", values={})) == pytest.approx(14, rel=0.01)
    assert step_of(draft(preview, tool="lake", values={}))["points"] == [[2, 3], [9, 3], [9, 7], [2, 7]]


def test_a_step_that_cannot_cook_is_not_drafted_as_valid(serve, asset):
    def error(**request):
        return draft(preview, **request)["fault"]

    outcome(preview := serve(asset))
    assert "no layers" in error(tool="paint", values={})
    assert "no area" in error(points=[[2, -3]]) and "no area" in error(points=[[2, -3], [2, -9]])
    assert "no area" in error(mode="brush", tool="lake", values={})
    assert "no length" in error(mode="brush", points=[[2, -3]], tool="river", values={"width": "2"})
    assert "Brush" in error(tool="corridor", values={"width": "2"})
    assert error(tool="hole", values={}) is None

    (asset / "recipe.toml").write_text(f"[tiles]\nanchor = [0, 0]\nmax_level = 1\n{LAYERS}")
    outcome(preview)
    square = {"points": [[0, 0], [1e-5, 1e-5]]}
    assert "globe" in error(**square, tool="hole", values={})
    assert "did you mean `grass`" in error(**square, tool="paint", values={"layer": "gras"})
    assert "corridor" in error(**square, tool="paint", values={"layer": "grass", "along": "last-corridor"})
    assert "lake" in error(**square, tool="paint", values={"layer": "grass", "along": "water"})
    assert "erode" in error(**square, values={"amount": "1", "mask.sediment": "1, 9"})
    assert "unknown layer" in error(**square, values={"amount": "1", "mask.layer": "moss"})
    assert error(**square, tool="paint", values={"layer": "grass"}) is None
