"""Steps, layers and properties, changed through the server as the page changes them."""

import json
import tomllib

import pytest

import cook
from cook.errors import CookError
from tests.preview.support import ask, draft, outcome, post, state, write
from tests.verify.support import write_asset

RECIPE = """\
# Hills.

[mesh]
effort = "fast"

# The mound.
[[steps]]
name = "mound"
tool = "raise"
amount = 5  # Metres.
target = { mode = "polygon", points = [[1, 1], [9, 1], [9, 9]] }

[[steps]]
tool = "smooth"
"""
PAINTED = """\
[[layers]]
name = "grass"

[[layers]]
name = "rock"  # Bare.

[[steps]]
tool = "paint"
layer = "grass"
mask = { layer = "rock" }
"""


@pytest.fixture
def recipe(asset):
    (path := asset / "recipe.toml").write_text(RECIPE)
    return path


@pytest.fixture
def preview(serve, asset, recipe):
    outcome(preview := serve(asset, edit=True))
    return preview


def outline(preview):
    return state(preview)["recipe"]["outline"]


def item(preview, index, kind="steps"):
    return {"index": index, "key": outline(preview)[kind][index]["key"]}


def selected(preview, index, **values):
    """The request of a selected step whose form has had `values` typed into it."""
    step = item(preview, index)
    form = post(preview, "form", step)
    return form | {"step": step, "points": [], "values": form["values"] | values}


def edit(preview, route, **request):
    reply = write(preview, route, **request)
    assert reply.status == 200, reply.body
    return json.loads(reply.body)["index"]


def refusal(preview, route, **request):
    reply = write(preview, route, **request)
    assert reply.status == 422
    return reply.body.decode()


def properties(preview):
    return {field["name"]: field["value"] for field in outline(preview)["properties"]}


def test_each_change_to_a_step_is_undone_and_redone_to_the_byte(preview, recipe):
    def arrange(index, action):
        return edit(preview, "arrange", step=item(preview, index), action=action)

    def titles():
        history.append(recipe.read_text())
        return [step["title"] + " off" * (not step["enabled"]) for step in outline(preview)["steps"]]

    history = [RECIPE]
    assert draft(preview, **selected(preview, 0))["mask"]["rect"] == [1, -9, 9, -1]
    assert edit(preview, "apply", **selected(preview, 0)) == 0 and state(preview)["recipe"]["undo"] is None
    assert edit(preview, "apply", **selected(preview, 0, amount="3")) == 0
    assert titles() == ["mound", "smooth"] and history[-1] == RECIPE.replace("= 5", "= 3")
    assert arrange(1, "switch") == 1 and titles() == ["mound", "smooth off"]
    assert arrange(0, "down") == 1 and titles() == ["smooth off", "mound"]
    assert arrange(1, "copy") == 2 and titles() == ["smooth off", "mound", "mound"]
    assert arrange(0, "delete") is None and titles() == ["mound", "mound"]
    edit(
        preview, "apply", **selected(preview, 1, name="pad") | {"mode": "rect", "points": [[2, -3], [4, -5]]}
    )
    assert titles() == ["mound", "pad"] and tomllib.loads(history[-1])["steps"][1]["target"]["x1"] == 4
    for route, texts in (("undo", history[-2::-1]), ("redo", history[1:])):
        for text in texts:
            edit(preview, route)
            assert recipe.read_text() == text
        assert "nothing" in refusal(preview, route)


def test_a_text_editors_save_blocks_only_the_undo_of_the_step_that_it_touched(preview, recipe):
    def save(old, new):
        recipe.write_text(recipe.read_text().replace(old, new))

    for amount in "123":
        edit(preview, "apply", values={"amount": amount, "name": f"n{amount}"})
    stale = item(preview, 3)
    save("amount = 2", "amount = 20")
    save("# Hills.", "# My hills.")
    assert "another program" in refusal(preview, "arrange", step=stale, action="delete")
    edit(preview, "undo")
    assert "step 4 was changed" in refusal(preview, "undo")
    edit(preview, "undo")
    assert [step.get("amount") for step in tomllib.loads(recipe.read_text())["steps"]] == [5, None, 20]
    assert recipe.read_text().startswith("# My hills.")

    edit(preview, "redo")
    assert state(preview)["recipe"]["undo"] == "add raise"
    recipe.write_text(RECIPE)  # The step has gone, so there is nothing to undo.
    assert state(preview)["recipe"]["undo"] is None


def test_inherited_steps_are_shown_and_not_edited(serve, asset, recipe, tmp_path):
    (base := tmp_path / "base.toml").write_text(PAINTED)
    recipe.write_text(text := 'extends = "../base.toml"\n' + RECIPE)
    outcome(preview := serve(asset, edit=True))
    assert [bool(step["from"]) for step in outline(preview)["steps"]] == [True, False, False]
    assert selected(preview, 0)["values"]["mask.layer"] == "rock"
    assert "base.toml" in refusal(preview, "apply", **selected(preview, 0, amount="9"))
    assert "base.toml" in refusal(preview, "arrange", step=item(preview, 0), action="delete")
    assert "base.toml" in refusal(preview, "layer", layer=item(preview, 0, "layers"), name="moss")
    assert "further up" in refusal(preview, "arrange", step=item(preview, 1), action="up")
    assert (base.read_text(), recipe.read_text()) == (PAINTED, text)
    assert edit(preview, "apply", **selected(preview, 1, amount="3")) == 1
    assert recipe.read_text() == text.replace("= 5", "= 3")


def test_with_an_extra_recipe_the_asset_is_left_alone(serve, asset, recipe, tmp_path):
    (extra := tmp_path / "extra.toml").write_text("")
    outcome(preview := serve(asset, edit=True, recipe=extra))
    assert all(step["from"] for step in outline(preview)["steps"])
    assert properties(preview).keys() == {"max_error", "sea_level"}
    assert "no field" in refusal(preview, "properties", values={"name": "Dales"})


def test_a_step_that_stops_the_first_cook_can_be_mended(serve, asset, recipe):
    recipe.write_text(RECIPE.replace("= 5", '= "five"'))
    preview = serve(asset, edit=True)
    assert isinstance(outcome(preview), CookError)
    edit(preview, "apply", **selected(preview, 0, amount="5"))
    assert recipe.read_text() == RECIPE and outcome(preview).startswith("cooked")


def test_the_first_paint_makes_two_layers_and_one_undo_takes_all_back(preview, recipe):
    paint = {"tool": "paint", "values": {"layer": outline(preview)["firstPaints"][0]}}
    text = draft(preview, **paint)["text"]
    edit(preview, "apply", **paint)
    assert recipe.read_text() == f"{RECIPE}\n{text}"
    outcome(preview)
    assert state(preview)["scene"]["paintedLayers"] == ["grass", "rock"]
    edit(preview, "undo")
    assert recipe.read_text() == RECIPE


def test_layers_are_added_renamed_tinted_and_given_a_file(preview, asset, recipe):
    recipe.write_text(PAINTED)
    (asset / "layers").mkdir()
    (asset / "layers/Scree.VXLAYER").write_text("name: Scree\n")
    assert json.loads(ask(preview.url, "/_preview/layer-files").body) == ["layers/Scree.VXLAYER"]
    edit(preview, "layer", layer=item(preview, 1, "layers"), name='a "crag"')
    assert recipe.read_text() == PAINTED.replace('"rock"', r'"a \"crag\""')
    edit(preview, "layer", layer=item(preview, 0, "layers"), tint="#102030")
    edit(preview, "layer", name="", file="layers/Scree.VXLAYER")
    assert outline(preview)["layers"][0]["colour"] == "#102030"
    edit(preview, "layer", layer=item(preview, 2, "layers"), file="")
    assert tomllib.loads(recipe.read_text())["layers"][2] == {"name": "Scree"}
    assert "another layer" in refusal(preview, "layer", name="grass")
    assert "a name" in refusal(preview, "layer", name=" ")
    assert "no such file" in refusal(preview, "layer", file="none.vxlayer")
    assert "tint" in refusal(preview, "layer", name="x", tint="red")
    for _ in range(4):
        edit(preview, "undo")
    assert recipe.read_text() == PAINTED


def test_properties_are_set_as_cook_set_sets_them_and_undone(serve, tmp_path):
    asset, twin = (cook.new(tmp_path / name / "A", samples=17, chunk_samples=9) for name in "ab")
    before = (asset / "terrain.json").read_bytes()
    (twin / "terrain.json").write_bytes(before)
    outcome(preview := serve(asset, edit=True, settings=["mesh.effort=fast"]))
    assert post(preview, "check-properties", {"values": {"opacity": "1.", "material": ""}}) == {
        "changed": False
    }
    for values, words in (
        ({"opacity": "2"}, "at most 1"),
        ({"name": " "}, "cannot be empty"),
        ({"rotation": ["0"] * 4}, "not all zero"),
        ({"spacing": ["2", ""]}, "give the z"),
        ({"max_error": "0", "name": "B"}, "more than 0"),
    ):
        assert (
            words
            in ask(
                preview.url, "/_preview/check-properties", "POST", json.dumps({"values": values})
            ).body.decode()
        )
        assert words in refusal(preview, "properties", values=values)
    values = {
        "name": "Dales",
        "position": ["1", "2,5", "-.5"],
        "spacing": ["2", "3"],
        "chunk_samples": ["5", "5"],
    }
    values |= {"material": "moss", "physics": "false", "max_error": ".5", "sea_level": "1"}
    edit(preview, "properties", values=values)
    given = {"position": (1, 2.5, -0.5), "spacing": (2.0, 3.0), "chunk_samples": 5, "material": "moss"}
    cook.set_properties(twin, name="Dales", physics=False, **given)
    assert json.loads((asset / "terrain.json").read_bytes()) == json.loads(
        (twin / "terrain.json").read_bytes()
    )
    assert (asset / "recipe.toml").read_text() == "[mesh]\nmax_error = 0.5\n\n[water]\nsea_level = 1\n"
    outcome(preview)
    assert state(preview)["scene"]["extent"][:2] == [32, 48] and state(preview)["recipe"]["name"] == "Dales"
    edit(preview, "undo")
    assert (asset / "terrain.json").read_bytes() == before and not (asset / "recipe.toml").exists()

    edit(preview, "redo")
    cook.set_properties(asset, opacity=0.25)
    edit(preview, "undo")
    assert [properties(preview)[key] for key in ("name", "material", "opacity")] == ["A", "", "0.25"]


def test_properties_are_written_to_both_files_or_to_neither(preview, asset, recipe):
    (asset / "terrain.json").chmod(0o444)
    assert "read-only" in refusal(preview, "properties", values={"name": "B", "sea_level": "1"})
    assert recipe.read_text() == RECIPE and state(preview)["recipe"]["undo"] is None


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        (".5", 0.5),
        ("5.", 5),
        ("2,5", 2.5),
        ("0,125", 0.125),
        ("−3", -3),
        ("07", 7),
        ("1e2", 100),
        ("1_000", 1000),
    ],
)
def test_numbers_are_read_as_people_type_them(serve, folder, typed, read):
    answer = draft(serve(folder), values={"amount": typed, "mask.height": [typed, "9999"]})
    [step] = tomllib.loads(answer["text"])["steps"]
    assert (answer["fault"], step["amount"], step["mask"]["height"]) == (None, read, [read, 9999])


def test_what_is_ambiguous_or_half_typed_is_named(serve, folder):
    preview = serve(folder)
    assert "1.500 or 1500" in draft(preview, values={"amount": "1,500"})["fault"]
    assert "[2,5] for two" in draft(preview, tool="stamp", values={"size": "2,5"})["fault"]
    assert "ridge = 0.5" in draft(preview, tool="noise", values={"ridge": "0,5"})["text"]
    assert "expected a number" in draft(preview, values={"amount": "1, 5"})["fault"]
    assert draft(preview, values={"mask.slope": ["30", ""]})["fault"] == "Slope: give the greatest too"


def test_a_folder_lists_its_assets_and_each_has_its_own_tiles_and_history(serve, asset, recipe, tmp_path):
    def listed():
        return [name for name, _ in json.loads(ask(preview.url, "/_preview/terrains").body)["assets"]]

    def state_of(prefix):
        return json.loads(ask(preview.url, f"/{prefix}/_preview/state").body)

    preview = serve(tmp_path, edit=True, origins=["*"])
    assert b"<h1>Terrains" in ask(preview.url, "/").body and listed() == ["Hills"]
    (tmp_path / "far").mkdir()
    other = write_asset(tmp_path / "far/Höhe #1.terrain", RECIPE, side=9)
    assert listed() == ["Hills", "far/Höhe #1"]
    for prefix, side in (("Hills", 16), (far := "far/H%C3%B6he%20%231", 8)):
        assert ask(preview.url, f"/{prefix}/layer.json").status == 200
        assert state_of(prefix)["scene"]["extent"][0] == side
    assert "paused" in state_of("Hills")["status"]
    assert write(preview, "apply", prefix="/Hills").status == 200
    assert recipe.read_text() != RECIPE == (other / "recipe.toml").read_text()
    assert (state_of("Hills")["recipe"]["undo"], state_of(far)["recipe"]["undo"]) == ("add raise", None)
    assert ask(preview.url, "/Dales/").status == write(preview, "apply").status == 404
    assert (
        "Access-Control-Allow-Origin" not in ask(preview.url, "/Hills/_preview/state", Origin="null").headers
    )
