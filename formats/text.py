"""Text and JSON as editors save them, and checks on JSON values whose errors say where."""

import json
import re
import sys
from typing import Any, NoReturn, TypeGuard

from formats.errors import FormatError

MAX_BYTES = 1 << 29
MAX_NESTING = 64

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[]{}')


def check_size(size: int, limit: int = MAX_BYTES) -> None:
    """Refuse a text of `size` bytes. Call it with a file's size to refuse without reading."""
    if size > limit:
        raise FormatError(f"is {size:,} bytes long; the limit is {limit:,}")


def decode_text(data: bytes, limit: int = MAX_BYTES) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Every line ending becomes a line feed."""
    check_size(len(data), limit)
    encoding = json.detect_encoding(data)  # It works for any text that starts with ASCII or a mark.
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise FormatError(f"line {line}: is not {error.encoding.upper()} text; save it as UTF-8") from None
    text = text.lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def decode_any_text(data: bytes, limit: int = MAX_BYTES) -> str:
    """`decode_text`, but other bytes are read as Latin-1. For formats where only labels can be affected."""
    try:
        return decode_text(data, limit)
    except FormatError:
        return decode_text(data.decode("latin-1").encode(), limit)


def parse_json(data: bytes) -> Any:
    """The value of a JSON text. NaN, infinities and a key given two different values are refused."""
    text = decode_text(data)
    try:
        value = json.loads(text, parse_constant=_refuse_constant, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise FormatError(_describe(error)) from None
    except RecursionError:
        _refuse_nesting()
    except _HookError as error:
        cause, token = error.args
        raise FormatError(f"{_line_and_column(text, text.rfind(token))}{cause}") from None
    except ValueError:
        raise FormatError("holds an integer with thousands of digits") from None
    if _nests_too_deeply(text):
        _refuse_nesting()
    return value


class _HookError(Exception):
    """A message, and the token to search for: the parser does not tell its hooks their position."""


def _refuse_constant(name: str) -> NoReturn:
    raise _HookError(f"{name} is not JSON; write a number, or null where there is none", name)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                raise _HookError(f"the key {show(key)} is given twice in one object; keep one", show(key))
    return members


def _line_and_column(text: str, offset: int) -> str:
    if offset < 0:
        return ""
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return f"line {line}, column {column}: "


def _describe(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not before and not after:
        return "is empty; expected JSON"
    if not after or error.msg.startswith("Unterminated"):
        cause = "the JSON ends early; the file may be truncated"
    elif after.startswith(("//", "/*", "#")):
        cause = "JSON has no comments; remove this one"
    elif "trailing comma" in error.msg or (before.endswith(",") and after[0] in "]}"):
        cause = "JSON allows no comma before a closing bracket; remove it"
    else:
        cause = f"not valid JSON: {error.msg.removesuffix(' at').lower()}, at {show(after[:12])}"
    return _line_and_column(error.doc, error.pos) + cause


def _nests_too_deeply(text: str) -> bool:
    """For valid JSON. Keeps the brackets outside strings, and peels off one level a pass."""
    data = text.encode()
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    skeleton = data.translate(bytes.maketrans(b"{}", b"[]"), _NOT_STRUCTURE)
    brackets = b"".join(skeleton.split(b'"')[::2])
    for _ in range(MAX_NESTING):
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def _refuse_nesting() -> NoReturn:
    raise FormatError(f"lists and objects nest deeper than the limit of {MAX_NESTING}") from None


def show(value: object) -> str:
    """A value as an error quotes it: JSON, on one line, cut short."""
    if isinstance(value, list) and len(value) > 8:
        return f"a list of {len(value):,}"
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 60 else f"{text[:57]}..."


def abridged(messages: list[str], most: int, what: str = "") -> list[str]:
    """The first `most` messages, and then a count of the others, which are `what`."""
    if len(messages) <= most:
        return messages
    return [*messages[:most], f"and {len(messages) - most:,} more {what}".rstrip()]


def expected(what: str, value: object, where: str) -> FormatError:
    """The error for a value that is not `what`."""
    quoted = "number" in what and isinstance(value, str) and _NUMBER.fullmatch(value)
    found = "nothing" if value is None else show(value)
    return FormatError(f"{where}: expected {what}, found {found}{'; remove the quotes' if quoted else ''}")


def is_number(value: object) -> TypeGuard[float]:
    """Whether `value` is a number that a float64 holds. True and false are not."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max


def as_list(value: object, where: str) -> list[Any]:
    if not isinstance(value, list):
        raise expected("a list", value, where)
    return value


def as_object(value: object, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise expected("an object", value, where)
    return value
