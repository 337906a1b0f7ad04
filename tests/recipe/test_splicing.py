"""Changes to a recipe's text keep its comments and layout, and merge with what others have saved."""

import random
import re
import tomllib

import pytest

from cook.recipe.merging import Conflict, merge
from cook.recipe.splicing import TableList, with_setting
from formats.errors import FormatError
from tests.authoring.support import ISLAND

TABLES = """\
# The file's own comment.
[[steps]]  # A.
tool = 'raise'
amount   = 5   # Metres.
# amount = 50

[mesh]
effort = "fast"

# A heading.

# About B.
[[steps]]
  name = \"\"\"
[[steps]] # Text.\"\"\"
  mask.slope = [1, 2]  # Dotted.
[steps.target]
mode = "brush"
points = [
  [1, 2],  # The start.
  [3, 4],
]

[[layers]]
name = "grass"
[[ "steps" ]]
mask = { slope = [1, 2], noise = { seed = 1 } }
"""
INLINE = """\
mesh.effort = "fast"
steps = [  # Inline.
  { tool = 'raise', amount = 5 },  # A.
  # About B.
  { name = "b", mask.slope = [1, 2] }
  , { mask = { noise = { seed = 1 } } }, { tool = "smooth" }]  # The end.
"""


def steps(text):
    return TableList(text, "steps")


def changed(text, index, **keys):
    table = {
        key: value for key, value in (steps(text).entries[index].table | keys).items() if value is not None
    }
    return steps(text).replace({index: steps(text).changed_entry(index, table)})


def added(text, **table):
    return steps(text).append(steps(text).new_entry(table))


def moved(text, index, to):
    return steps(steps(text).remove(index)).insert(to, steps(text).entries[index])


def numbered(*names):
    return "\n".join(f'[[steps]]\nname = "{name}"\n' for name in names)


def test_only_the_keys_that_differ_are_written():
    assert changed(TABLES, 0, amount=3) == TABLES.replace("= 5 ", "= 3 ")
    assert changed(TABLES, 0, enabled=False) == TABLES.replace("Metres.\n", "Metres.\nenabled = false\n")
    assert changed(TABLES, 0, amount=None) == TABLES.replace("amount   = 5   ", "")
    mask = {"slope": [1, 2], "invert": True}
    assert changed(TABLES, 1, mask=mask) == TABLES.replace("Dotted.\n", "Dotted.\n  mask.invert = true\n")
    assert changed(TABLES, 2, mask=mask) == TABLES.replace("noise = { seed = 1 }", "invert = true")
    assert with_setting(TABLES, "mesh", "max_error", 2) == TABLES.replace(
        '"fast"\n', '"fast"\nmax_error = 2\n'
    )
    assert with_setting(with_setting(TABLES, "water", "sea_level", 2), "water", "sea_level", None) == TABLES


def test_comments_that_touch_a_step_go_with_it_and_the_others_stay():
    def comments(text):
        return re.findall("# (.*)", text)

    assert comments(steps(TABLES).remove(0))[:3] == ["The file's own comment.", "A heading.", "About B."]
    assert comments(steps(TABLES).remove(1))[-2:] == ["amount = 50", "A heading."]
    assert comments(moved(TABLES, 0, 1))[-4:] == ["The start.", "A.", "Metres.", "amount = 50"]
    assert comments(moved(INLINE, 0, 1)) == ["Inline.", "About B.", "A.", "The end."]


@pytest.mark.parametrize(
    "start", [TABLES, INLINE, "", "steps = []\n", (ISLAND / "recipe.toml").read_text("utf-8")]
)
def test_any_change_gives_the_steps_meant_and_is_undone_after_someone_else_saves(start):
    rng, text = random.Random(1), start
    values = [None, 7, [1, 2], {"slope": [3, 4]}, {"noise": {"seed": 2}, "invert": True}]
    for number in range(80):
        before, tables = text, tomllib.loads(text).get("steps", [])
        action = rng.choice(["add", "change", "change", "move", "copy", "delete"]) if tables else "add"
        index, to = rng.randrange(len(tables) or 1), rng.randrange(len(tables) or 1)
        if action == "add":
            text = added(text, name=str(number))
            tables.append({"name": str(number)})
        elif action == "change":
            keys = {rng.choice(["mask", "target", "amount"]): rng.choice(values), "seed": number}
            text = changed(text, index, **keys)
            tables[index] = {key: one for key, one in (tables[index] | keys).items() if one is not None}
        elif action == "move":
            text = moved(text, index, to)
            tables.insert(to, tables.pop(index))
        elif action == "copy":
            text = steps(text).insert(index + 1, steps(text).entries[index])
            tables.insert(index, tables[index])
        else:
            text = steps(text).remove(index)
            del tables[index]
        assert tomllib.loads(text).get("steps", []) == tables
        undone = merge(text, before, with_setting(text, "mesh", "detail", 3) + "\n# Typed.\n")
        assert "# Typed." in undone and tomllib.loads(undone)["mesh"]["detail"] == 3
        assert tomllib.loads(undone).get("steps", []) == tomllib.loads(before).get("steps", [])


@pytest.mark.parametrize(
    ("before", "after", "saved", "undone"),
    [
        ("ab", "abc", "Abcd", "Abd"),  # Added, between a step that was changed and a new one.
        ("ab", "abc", "cab", "ab"),  # Added, and moved by the other.
        ("ab", "abc", "ab", "ab"),  # Added, and deleted by the other.
        ("abc", "ac", "Ac", "Abc"),  # Deleted.
        ("abc", "aBc", "xaBC", "xabC"),
        ("abc", "acb", "aCb", "abC"),  # Moved past a step that was changed.
        ("abc", "acb", "acB", "aBc"),
        ("a", "aa", "Aa", "A"),  # Copied.
        ("ab", "abc", "abC", None),
        ("ab", "aB", "aXY", None),
    ],
)
def test_undo_keeps_what_was_saved_meanwhile(before, after, saved, undone):
    texts = numbered(*after), numbered(*before), numbered(*saved)
    if undone:
        assert merge(*texts) == numbered(*undone)
    else:
        with pytest.raises(Conflict, match=r"step \d was changed"):
            merge(*texts)


def test_a_comment_on_a_step_is_a_change_to_it_and_reformatting_is_not():
    before, after = numbered("a"), numbered("a", "b")
    assert merge(after, before, after.replace(" = ", "=")) == before.replace(" = ", "=")
    with pytest.raises(Conflict):
        merge(after, before, after + "# Mine.\n")
    with_sea = with_setting(before, "water", "sea_level", 2)
    assert merge(with_sea, before, with_sea.replace("2", "2  # Mine.")) == f"{before}\n# Mine.\n"
    with pytest.raises(Conflict, match=r"water\.sea_level"):
        merge(with_sea, before, with_sea.replace("2", "3"))


def test_a_step_whose_tables_lie_apart_is_left_to_a_text_editor():
    with pytest.raises(FormatError, match="text editor"):
        steps("[[steps]]\na = 1\n[mesh]\nb = 2\n[steps.mask]\nc = 3\n").remove(0)
