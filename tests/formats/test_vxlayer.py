import pytest

from formats import vxlayer
from formats.errors import FormatError


def test_keys_are_read_over_the_defaults():
    text = (
        "---\n# Rock\nname: No\nalbedo: 'rock: 1'\nnormal: ~\nsurface: s\nblend: height\nheightContrast: 2\n"
    )
    assert vxlayer.decode(text.replace("\n", "\r\n").encode("utf-16")) == {
        "name": "No",
        "albedo": "rock: 1",
        "surface": "s",
        "tilingMetres": 4,
        "blend": "Height",
        "heightContrast": 2,
    }


def test_unknown_keys_pass_through_with_their_types():
    layer = vxlayer.decode(b"roughness: 0.8\ntriplanar: true\nsteps: 3\nlabel: '3'\ntint: 11AA00\nalbdeo: a")
    unknown = {"roughness": 0.8, "triplanar": True, "steps": 3, "label": "3", "albdeo": "a"}
    assert layer == vxlayer.DEFAULTS | {"tint": "#11aa00"} | unknown
    assert vxlayer.decode(vxlayer.encode(layer)) == layer
    assert list(vxlayer.likely_typos(layer)) == [("albdeo", "albedo")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("name: a\nblend: Height\nsurface:", "line 2: Height blend reads heights from a surface"),
        ("tint: #aabbcc\nblend: Add", "(?s)line 1: .*# starts a comment.*line 2: blend: expected"),
        ("tint: green", 'such as "#74994e", found "green"'),
        ("overlay: true", "belongs in the recipe"),
        ("tilingMetres: 0", "expected a number above 0"),
        ("tilingMetres: 2,5", 'such as 2.5, found "2,5"'),
        ("name: a\nname: b", "line 2: name is given on line 1 too"),
        ("name: a\nalbedo: [b]", "line 2: expected flat"),
        ("name: &a x\nalbedo: *a", "line 2: expected flat"),
        ("name: 'a", "line 1: not valid YAML"),
        pytest.param("#" * 70_000, "the limit is", id="long"),
    ],
)
def test_errors_give_line_and_cause(text, message):
    with pytest.raises(FormatError, match=message):
        vxlayer.decode(text.encode())
