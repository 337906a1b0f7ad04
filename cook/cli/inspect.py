from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from cook.cli import options
from cook.cli.output import complain, print_json, print_table

_TABLES = ("levels", "sources")
_LONGEST = 200  # Characters of one fact; --json gives all.


def run(
    path: Annotated[Path, Argument(help="A source, a tileset, a folder of either, or a tile.")],
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Describe an asset, a tileset or a tile."""
    from cook.api.inspect import inspect

    facts = inspect(path, recipe=recipe, settings=settings or ())
    if json:
        print_json(facts)
        return
    for index, entry in enumerate(facts.get("entries", [facts])):
        print("\n" * (index > 0), end="")
        _print_entry(dict(entry))


def _print_entry(facts: dict[str, Any]) -> None:
    complain("warning", facts.pop("warnings", ()))
    complain("note", facts.pop("notes", ()))
    print(f"{facts.pop('path')}: {facts.pop('kind')}")
    tables = [facts.pop(key) for key in _TABLES if key in facts]
    for key, value in facts.items():
        if value is not False and (text := _as_text(value)):
            print(f"  {key.replace('_', ' '):<16}{text[:_LONGEST]}{'...' * (len(text) > _LONGEST)}")
    for rows in filter(None, tables):
        cells = (
            [_as_text(cell) if isinstance(cell, list) else cell for cell in row.values()] for row in rows
        )
        print_table([key.replace("_", " ") for key in rows[0]], cells)


def _as_text(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.9g}"
        case list():
            return ", ".join(map(_as_text, value))
        case dict():
            return "; ".join(f"{key} {text}" for key, part in value.items() if (text := _as_text(part)))
    return str(value)
