import json as jsonlib
import shutil
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cook.cli import options
from cook.cli.output import print_json
from cook.errors import InputError

if TYPE_CHECKING:
    from cook.api.tools import Parameter, Topic

_HEADINGS = {"tool": "Tools", "target": "Targets", "table": "Tables"}
_PREFACE = """# Tool reference

Every tool, target and table of a recipe, with its keys. [Recipes](recipes.md) explains how they combine.
`cook tools QUERY` searches the same text, and `cook tools --markdown` writes this page.

A *pair* is a list of two numbers. A *point* is [x, z] or [x, z, height].
A *path* starts at the recipe's folder. Each tool also takes a [`target`](#targets), a [`mask`](#mask),
a `name` for messages, and `enabled = false` to skip it.
"""
_KEY_GROUPS = {  # Keys that several topics take. The reference page describes each group once.
    "Shape keys": ("points", "bezier", "file", "file_layer", "where", "crs"),
    "Noise keys": ("seed", "octaves", "wavelength", "ridge", "gain", "lacunarity", "turn", "warp"),
    "Paint keys": ("layer", "along", "beside"),
}


def run(
    query: Annotated[
        list[str] | None, Argument(metavar="[QUERY]", help="A name, or words to search for.")
    ] = None,
    json: options.Json = False,
    schema: Annotated[
        bool, Option("--schema", help="Print the JSON Schema of recipes, for editors.")
    ] = False,
    markdown: Annotated[bool, Option("--markdown", help="Print the whole reference as Markdown.")] = False,
) -> None:
    """Search the tools, targets and tables of recipes, and show their parameters."""
    from cook.api.tools import json_schema, tools, topics

    words = " ".join(query or ()).strip()
    if schema:
        print_json(json_schema())
    elif markdown:
        print("\n".join(_page(topics())), end="")
    elif json:
        print_json({"tools": [asdict(topic) for topic in tools(words)]})
    elif not words:
        print("\n".join(_index(topics())))
    elif found := tools(words):
        print("\n\n".join("\n".join(_entry(topic)) for topic in found))
    else:
        raise InputError(f"no tool, target or table matches {words[:80]!r}; `cook tools` lists them all")


def _index(topics: "list[Topic]") -> Iterator[str]:
    from cook.api.tools import SHARED_KEYS

    for topic in topics:
        if topic.kind == "tool":
            keys = ", ".join(key.name for key in topic.parameters if key.name not in SHARED_KEYS)
            yield _wrapped(topic.summary, topic.name.ljust(15))
            yield from [_wrapped(f"({keys})", " " * 15)] if keys else ()
    yield ""
    for kind in ("target", "table"):
        names = ", ".join(topic.name for topic in topics if topic.kind == kind)
        yield _wrapped(names, f"{_HEADINGS[kind]}: ")
    yield "Every tool takes a target, a mask, a name and `enabled`. `cook tools NAME` explains any of these."


def _entry(topic: "Topic") -> Iterator[str]:
    yield _wrapped(topic.summary, f"{topic.name} ({topic.kind}): ", 2)
    yield from (_wrapped(paragraph, "  ") for paragraph in topic.details.split("\n\n") if paragraph)
    yield ""
    width = max((len(key.name) for key in topic.parameters), default=0)
    for key in topic.parameters:
        facts = "; ".join(filter(None, (key.type, _default(key, "default {}"))))
        yield _wrapped(f"{key.description} [{facts}]", f"  {key.name:{width}}  ")
    if topic.example:
        yield ""
        yield textwrap.indent(topic.example, "    ")


def _wrapped(text: str, start: str, indent: int | None = None) -> str:
    columns = max(60, min(110, shutil.get_terminal_size().columns))
    rest = " " * (len(start) if indent is None else indent)
    return textwrap.fill(text, columns, initial_indent=start, subsequent_indent=rest, break_on_hyphens=False)


def _default(key: "Parameter", form: str) -> str:
    if key.default is None:
        return "required" if key.required else ""
    return form.format(jsonlib.dumps(key.default))


def _page(topics: "list[Topic]") -> Iterator[str]:
    groups = {title: _group(topics, names) for title, names in _KEY_GROUPS.items()}
    yield _PREFACE
    for kind, heading in _HEADINGS.items():
        own = [topic for topic in topics if topic.kind == kind]
        yield f"## {heading}\n"
        yield " · ".join(_link(topic.name) for topic in own) + "\n"
        for topic in own:
            yield from _section(topic, groups)
    yield "## Shared keys\n"
    for title, keys in groups.items():
        yield f"### {title}\n"
        yield from _table(keys)


def _group(topics: "list[Topic]", names: tuple[str, ...]) -> "list[Parameter]":
    """The keys with those names, as the first topic that has them all describes them."""
    candidates = ([key for key in topic.parameters if key.name in names] for topic in topics)
    return next(keys for keys in candidates if len(keys) == len(names))


def _section(topic: "Topic", groups: "dict[str, list[Parameter]]") -> Iterator[str]:
    from cook.api.tools import SHARED_KEYS

    yield f"### {topic.name}\n"
    yield "\n\n".join(filter(None, (topic.summary, topic.details))) + "\n"
    keys = [key for key in topic.parameters if topic.kind != "tool" or key.name not in SHARED_KEYS]
    links = []
    for title, group in groups.items():
        if all(key in keys for key in group):
            links.append(_link(title.lower()))
            keys = [key for key in keys if key not in group]
    if links:
        yield f"It takes the {' and the '.join(links)}{', and these:' if keys else '.'}\n"
    if keys:
        yield from _table(keys)
    if topic.example:
        yield f"```toml\n{topic.example}\n```\n"


def _table(keys: "list[Parameter]") -> Iterator[str]:
    yield "| Key | Value | Default | Meaning |\n|---|---|---|---|"
    for key in keys:
        meaning = key.description.replace("*", r"\*")
        yield f"| `{key.name}` | {key.type} | {_default(key, '`{}`')} | {meaning} |"
    yield ""


def _link(heading: str) -> str:
    anchor = heading.replace(".", "").replace(" ", "-")
    return f"[{heading}](#{anchor})"
