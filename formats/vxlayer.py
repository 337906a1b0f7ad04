"""`.vxlayer`: how one layer of paint is shaded, as flat YAML."""

import difflib
import math
from collections.abc import Iterator
from typing import Any

from formats.errors import FormatError
from formats.text import check_size, decode_text, show

MAX_BYTES = 1 << 16
BLENDS = ("Weight", "Height", "Alpha")
DEFAULTS = {"tilingMetres": 4.0, "blend": "Weight"}

_KEYS = ("name", "albedo", "normal", "surface", "tilingMetres", "blend", "heightContrast", "physicsMaterial")


def decode(data: bytes) -> dict[str, Any]:
    """The keys that are given, over `DEFAULTS`. An error lists every problem."""
    check_size(len(data), MAX_BYTES)
    layer: dict[str, Any] = {}
    lines: dict[str, int] = {}
    problems = []
    for line, key, text in _entries(decode_text(data)):
        try:
            if key not in _KEYS:
                nearest = difflib.get_close_matches(key, _KEYS, 1)
                hint = f"did you mean {nearest[0]}?" if nearest else f"expected one of {', '.join(_KEYS)}"
                raise FormatError(f"unknown key {show(key)}; {hint}")
            if lines.setdefault(key, line) != line:
                raise FormatError(f"{key} is given on line {lines[key]} too; keep one")
            if text is not None:
                layer[key] = _value(key, text)
        except FormatError as error:
            problems.append(f"line {line}: {error}")
    if layer.get("blend") == "Height" and "surface" not in layer:
        problems.append(
            f"line {lines['blend']}: Height blend reads heights from a surface texture; "
            "name one with `surface`, or use Weight"
        )
    if problems or not lines:
        raise FormatError("\n  ".join(problems) or "is empty; expected lines such as `name: Grass`")
    layer = DEFAULTS | layer
    return {key: layer[key] for key in _KEYS if key in layer}


def _value(key: str, text: str) -> str | float:
    if key == "blend":
        if text.capitalize() not in BLENDS:
            raise FormatError(f"blend: expected Weight, Height or Alpha, found {show(text)}")
        return text.capitalize()
    if key not in ("tilingMetres", "heightContrast"):
        return text
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf or (number == 0 and key == "tilingMetres"):
        least = "above 0" if key == "tilingMetres" else "of 0 or more"
        raise FormatError(f"{key}: expected a number {least}, such as 2.5, found {show(text)}")
    return number


def _entries(text: str) -> Iterator[tuple[int, str, str | None]]:
    """Line, key and value. Works on events, so nothing nested is built, and `name: No` stays a name."""
    import yaml

    key = None
    opened = False
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            line = event.start_mark.line + 1 if event.start_mark else 1
            if isinstance(event, yaml.MappingStartEvent) and not opened:
                opened = True
            elif isinstance(event, yaml.ScalarEvent) and opened:
                if key is None:
                    key = (line, event.value)
                    continue
                is_null = event.style is None and event.value.lower() in ("~", "null")
                yield *key, None if is_null or not event.value else event.value
                key = None
            elif isinstance(event, yaml.NodeEvent):
                raise FormatError(f"line {line}: expected flat `key: value` lines, with nothing nested")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise FormatError(f"line {line}: not valid YAML: {error.problem}") from None
    except FormatError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError):
        raise FormatError("holds a character that YAML does not allow") from None


def encode(layer: dict[str, Any]) -> bytes:
    """The keys of `layer` that the format has."""
    import yaml

    known = {key: layer[key] for key in _KEYS if key in layer}
    return yaml.safe_dump(known, sort_keys=False, allow_unicode=True, encoding="utf-8")
