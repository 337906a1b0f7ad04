"""`.vxlayer`: how one layer of paint is shaded, as flat YAML."""

import difflib
import math
import re
from collections.abc import Iterator
from typing import Any

from formats.errors import FormatError
from formats.text import check_size, decode_text, show

MAX_BYTES = 1 << 16
BLENDS = ("Weight", "Height", "Alpha")
DEFAULTS: dict[str, Any] = {"tilingMetres": 4.0, "blend": "Weight"}
HEIGHT_CONTRAST = 0.5  # Where `heightContrast` is not given.
IMAGES = ("albedo", "normal", "surface")

_KEYS = ("name", *IMAGES, "tint", "tilingMetres", "blend", "heightContrast", "physicsMaterial")
_NUMBER = re.compile(r"[-+]?(\d{1,15}|(\d+\.\d*|\.\d+)([eE][-+]?\d{1,2})?|\d+[eE][-+]?\d{1,2})", re.ASCII)
_LIKELY_TYPO = 0.8  # The similarity to a known key, as difflib measures it.


def decode(data: bytes) -> dict[str, Any]:
    """The keys that are given, over `DEFAULTS`; unknown keys come last. An error lists every problem."""
    check_size(len(data), MAX_BYTES)
    layer: dict[str, Any] = {}
    lines: dict[str, int] = {}
    problems = []
    for line, key, text, quoted in _entries(decode_text(data)):
        try:
            if key in lines:
                raise FormatError(f"{key} is given on line {lines[key]} too; keep one")
            lines[key] = line
            if key == "overlay":
                raise FormatError("`overlay` belongs in the recipe's [[layers]]; move it there")
            if key == "tint":
                layer[key] = check_tint(text)
            elif text and (quoted or text.lower() not in ("~", "null")):
                layer[key] = _value(key, text) if key in _KEYS else text if quoted else _scalar(text)
        except FormatError as error:
            problems.append(f"line {line}: {error}")
    if layer.get("blend") == "Height" and "surface" not in layer:
        problems.append(
            f"line {lines['blend']}: Height blend reads heights from a surface texture; "
            "name one with `surface`, or use Weight"
        )
    if problems or not lines:
        raise FormatError("\n  ".join(problems) or "is empty; expected lines such as `name: Grass`")
    return _in_order(DEFAULTS | layer)


def likely_typos(layer: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each unknown key that resembles a known one, with that one."""
    known = {key.lower(): key for key in _KEYS}
    for key in layer:
        if key not in _KEYS and (nearest := difflib.get_close_matches(key.lower(), known, 1, _LIKELY_TYPO)):
            yield key, known[nearest[0]]


def parse_tint(text: str) -> tuple[int, int, int] | None:
    """The sRGB bytes of "#rrggbb", whose # may be left out; None for any other text."""
    if not re.fullmatch("#?[0-9a-fA-F]{6}", text):
        return None
    red, green, blue = bytes.fromhex(text[-6:])
    return red, green, blue


def check_tint(text: str) -> str:
    """A tint, spelt "#rrggbb"."""
    if not parse_tint(text):
        found = show(text) if text else "nothing (without quotes, # starts a comment)"
        raise FormatError(f'expected a tint in quotes, such as "#74994e", found {found}')
    return f"#{text[-6:].lower()}"


def _in_order(layer: dict[str, Any]) -> dict[str, Any]:
    return {key: layer[key] for key in _KEYS if key in layer} | layer


def _scalar(text: str) -> str | float | bool:
    """The unquoted value of an unknown key, typed as in YAML 1.2."""
    if _NUMBER.fullmatch(text) and math.isfinite(float(text)):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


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


def _entries(text: str) -> Iterator[tuple[int, str, str, bool]]:
    """Yield line, key, value and whether it is quoted. Parser events keep `name: No` from being false."""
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
                yield *key, event.value, event.style is not None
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
    """Every key of `layer` but `overlay`, which belongs to a recipe."""
    import yaml

    keys = {key: value for key, value in _in_order(layer).items() if key != "overlay"}
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, encoding="utf-8")
