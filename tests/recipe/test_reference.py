"""`cook tools`, and the files that are made from the registry."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from cook.api.tools import SHARED_KEYS, json_schema, tools, topics
from cook.editing.tool import registry
from tests.recipe.test_mutations import PARTS

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("flag", "name"), [("--markdown", "tools.md"), ("--schema", "recipe.schema.json")])
def test_the_committed_copies_are_current(cli, flag, name):
    committed = (ROOT / "docs" / name).read_text("utf-8")
    assert committed == cli("tools", flag).out, f"run: cook tools {flag} > docs/{name}"


def test_the_page_gives_each_key_in_its_section_or_a_linked_one(cli):
    parts = re.split(r"^### (.*)", cli("tools", "--markdown").out, flags=re.MULTILINE)
    sections = dict(zip(map(str.lower, parts[1::2]), parts[2::2], strict=True))
    for topic in topics():
        linked = re.findall(r"\[(\w+ keys)\]", sections[topic.name])
        text = "".join(sections[title] for title in [topic.name, *linked])
        expected = {key.name for key in topic.parameters} - set(SHARED_KEYS if topic.kind == "tool" else ())
        assert sorted(re.findall(r"^\| `(\w+)` \|", text, re.MULTILINE)) == sorted(expected), topic.name


def test_every_key_of_every_tool_is_described():
    for topic in tools():
        assert {key.name for key in topic.parameters} == registry()[topic.name].model_fields.keys() - {"tool"}
    assert [topic.name for topic in tools()] == list(registry())


@pytest.mark.parametrize(
    ("query", "first"),
    [("FLAT", "flat"), ("paint smooth", "paint-smooth"), ("railway", "corridor"), ("n1div", "perlin"),
     ("terace", "terrace"), ("falloff", "brush"), ("[[breaklines]]", "breaklines"), ("blur", "smooth")],
)  # fmt: skip
def test_a_search_puts_the_best_first(query, first):
    assert tools(query)[0].name == first


def test_the_command(cli):
    assert all(name in cli("tools").out for name in registry())
    assert "default 1337" in " ".join(cli("tools", "perlin").out.split())
    (raised,) = json.loads(cli("tools", "raise", "--json").out)["tools"]
    assert [key["name"] for key in raised["parameters"] if key["required"]] == ["amount"]
    status, out, err = cli("tools", "xyzzy")
    assert (status, out) == (2, "") and "'xyzzy'" in err


def test_a_validator_agrees_with_the_schema():
    checker = pytest.importorskip("fastjsonschema")
    validate = checker.compile(json_schema(), formats={"path": "."}, use_default=False)
    short = {
        "extends": "a.toml",
        "source": [{"files": "a.png", "size": 9, "crs": 4326, "nodata": -1}, {"offset": [1, 2]}],
        "tiles": {"clip": "a.json"},
        "steps": [
            {"tool": "noise", "ridge": True, "target": {"mode": "brush", "points": [1, 2], "radius": 1}}
        ],
    }
    texts = [path.read_text("utf-8") for path in ROOT.glob("fixtures/*/recipe.toml")]
    for recipe in [short, *PARTS, *map(tomllib.loads, texts + [topic.example for topic in tools()])]:
        validate(recipe)
    bad_steps = ['tool = "rase"', 'tool = "raise"', "height = 1", 'tool = "flat"\namount = 1',
                 'tool = "flat"\ntarget = { mode = "brush" }', 'tool = "noise"\noctaves = 0']  # fmt: skip
    for text in [
        "version = 2",
        "mesh.effort = 'all'",
        "[[source]]\nband = 0",
        *(f"[[steps]]\n{s}" for s in bad_steps),
    ]:
        with pytest.raises(checker.JsonSchemaValueException):
            validate(tomllib.loads(text))
