import codecs
import json

import pytest

from formats import text
from formats.errors import FormatError

SAMPLE = '{\n"name": "Café 山"\n}'


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_text_is_read_as_editors_save_it(mark, encoding, ending):
    assert text.decode_text(mark + SAMPLE.replace("\n", ending).encode(encoding)) == SAMPLE


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b" \n", "is empty"),
        (b'{\n"a": "caf\xe9"}', "line 2: is not UTF-8 text"),
        (b'{\n"a": [1, 2', "line 2, column 11: the JSON ends early"),
        (b'{"a": "b', "the JSON ends early"),
        (b'{"a": [1, 2,]}', "no comma before a closing bracket"),
        (b'{\n // note\n "a": 1}', "line 2, column 2: JSON has no comments"),
        (b"{'a': 1}", "line 1, column 2: not valid JSON"),
        (b'{"a":\n [1, NaN]}', "line 2, column 6: NaN is not JSON"),
        (b'{"a": 1,\n"a": 2}', 'line 2, column 1: the key "a" is given twice'),
        (b"[" * 65 + b"]" * 65, "deeper than the limit of 64"),
        (b"[" * 100_000, "deeper than the limit of 64"),
        (b"1" * 5000, "thousands of digits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_give_place_and_cause(data, message):
    with pytest.raises(FormatError, match=message):
        text.parse_json(data)


def test_brackets_in_strings_are_not_nesting():
    value = ["\\", '"' + "[" * 99 + "]" * 99, json.loads("[" * 63 + "]" * 63)]
    assert text.parse_json(json.dumps(value).encode()) == value
