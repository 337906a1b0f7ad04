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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("name: a\nblend: Height\nsurface:", "line 2: Height blend reads heights from a surface"),
        ("tilingMeters: 2\nblend: Add", "(?s)line 1: .*did you mean tilingMetres.*line 2: blend: expected"),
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
