"""What the page may do to one terrain. Each change reads the files as they are saved, and can be undone."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from cook.api.set import with_properties
from cook.errors import CookError, InputError, reading
from cook.files import signature
from cook.preview.draft import Draft, Drafter, DraftRequest, step_form
from cook.preview.history import Direction, History, Write
from cook.preview.layers import LayerRequest, describe_layers, edit_layer, layer_files, with_new_layers
from cook.preview.outline import Item, ItemReference, Outline, find, own_index
from cook.preview.properties import DocumentFile, PropertiesRequest, describe_properties, read_properties
from cook.preview.recipe_file import RecipeFile, file_in
from cook.preview.typed import PageRequest
from cook.recipe.discover import AssetSource
from cook.recipe.splicing import TableList
from cook.recipe.writing import step_text, table_text
from cook.workspace import digest

_FIRST_GROUND = "grass"  # The layer under the first paint, unless the terrain names its material.
_FIRST_PAINTS = ("rock", "dirt", "sand", "snow")  # What a terrain with no layers is offered.


class ArrangeRequest(PageRequest):
    step: ItemReference
    action: Literal["switch", "up", "down", "copy", "delete"]


class PageEditor:
    """Thread-safe. A method that changes a step returns its place among all the steps."""

    def __init__(self, asset: AssetSource, named: Path, override: Path | None) -> None:
        """`named` is the path that the asset was found at, and `override` is the file of `--recipe`."""
        first = asset.paths[0]
        self.recipe = RecipeFile(asset, named, override)
        self._own_recipe = RecipeFile(asset, named, None) if override else None
        self._folder = first if first.is_dir() else self.recipe.path.parent
        path = file_in(first, "terrain.json") if first.is_dir() else first
        self._document = DocumentFile(path) if path.suffix.lower() == ".json" else None
        self._kind = "Recipe" if first.is_dir() or first.suffix.lower() == ".toml" else "Elevation data"
        self._borrowed_layers: list[str] = []  # Those that sources bring.
        self._history = History()
        self._lock = threading.RLock()

    def describe(self) -> dict[str, Any]:
        """All that the page lists. While the recipe cannot be read, its `outline` is None."""
        with self._lock:
            stored = self._document.properties() if self._document else {}
            try:
                with self._editing() as outline:
                    described = self._describe_outline(outline)
            except CookError:  # The build reports it.
                described = None
            return {
                "name": stored.get("name"),
                "kind": "Chunked record" if "chunk_samples" in stored else "Grid" if stored else self._kind,
                "path": str(self.recipe.path),
                "exists": self.recipe.path.exists(),
                "saved": digest(signature(self.recipe.path)),
                "undo": self._history.label("undo"),
                "redo": self._history.label("redo"),
                "outline": described,
            }

    def cooked(self, layers: list[str]) -> None:
        """Take the names of the layers that the last build had."""
        try:
            with self._editing() as outline:
                self._borrowed_layers = [name for name in layers if name not in outline.layer_names]
        except CookError:  # It has been saved again already.
            self._borrowed_layers = []

    def layer_files(self) -> list[str]:
        return layer_files(self._folder, self.recipe.path)

    def form(self, body: bytes) -> dict[str, Any]:
        with self._editing() as outline:
            return step_form(outline.steps[find(outline.steps, ItemReference.parse(body))].table)

    def draft(self, request: DraftRequest, drafter: Drafter) -> tuple[Draft, str]:
        """A drafted step, and all the text that adding it would add."""
        with self._editing() as outline:
            draft, layers = self._draft(outline, request, drafter)
            header = [self.recipe.header] if self.recipe.header and outline.data is None else []
            tables = [table_text("[[layers]]", layer) for layer in layers]
            return draft, "\n".join([*header, *tables, step_text(draft.step)])

    def apply(self, request: DraftRequest, drafter: Drafter) -> int:
        """Add the drafted step, or change the selected one."""
        with self._editing() as outline:
            draft, layers = self._draft(outline, request, drafter)
            if draft.error:
                raise InputError(draft.error)
            steps = TableList(with_new_layers(outline.text, layers), "steps")
            if request.step is None or request.is_copy:
                self._commit(outline, f"add {request.tool}", steps.append(steps.new_entry(draft.step)))
                return len(outline.steps)
            index = find(outline.steps, request.step)
            own = own_index(outline.steps[index])
            text = steps.replace({own: steps.changed_entry(own, draft.step)})
            self._commit(outline, f"change {_title(draft.step)}", text)
            return index

    def arrange(self, body: bytes) -> int | None:
        request = ArrangeRequest.parse(body)
        with self._editing() as outline:
            index = find(outline.steps, request.step)
            own, steps = own_index(outline.steps[index]), TableList(outline.text, "steps")
            entry, title = steps.entries[own], _title(outline.steps[index].table)
            match request.action:
                case "delete":
                    self._commit(outline, f"delete {title}", steps.remove(own))
                    return None
                case "copy":
                    self._commit(outline, f"copy {title}", steps.insert(own + 1, entry))
                    return index + 1
                case "switch":
                    table = {key: value for key, value in entry.table.items() if key != "enabled"}
                    table |= {"enabled": False} if _is_enabled(entry.table) else {}
                    text = steps.replace({own: steps.changed_entry(own, table)})
                    self._commit(outline, f"switch {'on' if _is_enabled(table) else 'off'} {title}", text)
                    return index
            by = -1 if request.action == "up" else 1
            if not 0 <= own + by < len(steps.entries):
                raise InputError(f"the step cannot move further {request.action}")
            self._commit(
                outline, f"move {title}", TableList(steps.remove(own), "steps").insert(own + by, entry)
            )
            return index + by

    def change_layer(self, body: bytes) -> None:
        with self._editing() as outline:
            self._commit(outline, *edit_layer(outline, LayerRequest.parse(body)))

    def check_properties(self, body: bytes) -> bool:
        """Raise what `change_properties` would, and return whether it would change anything."""
        with self._editing() as outline:
            text, given = read_properties(outline, self._settable(), PropertiesRequest.parse(body))
            if self._document and given:
                with reading(self._document.path):
                    with_properties(self._document.document(self._document.read()), given)
            return bool(given) or text != outline.text

    def change_properties(self, body: bytes) -> None:
        with self._editing() as outline:
            text, given = read_properties(outline, self._settable(), PropertiesRequest.parse(body))
            writes = []
            if self._document and given:
                data = self._document.read()
                writes.append(Write(self._document, data, self._document.with_properties(data, given)))
            self._commit(outline, "change properties", text, *writes)

    def travel(self, direction: Direction) -> None:
        with self._lock:
            self._history.move(direction)

    @contextmanager
    def _editing(self) -> Iterator[Outline]:
        with self._lock, reading(self.recipe.path):
            own = self._own_recipe
            yield Outline(self.recipe, own.path if own and not own.header and own.path.exists() else None)

    def _commit(self, outline: Outline, label: str, text: str, *others: Write) -> None:
        write = Write(self.recipe, outline.data, self.recipe.with_text(outline.data, text))
        self._history.commit(label, [write, *others])

    def _settable(self) -> dict[str, Any]:
        """The properties of terrain.json. With `--recipe`, the asset itself is left alone."""
        return self._document.properties() if self._document and not self._own_recipe else {}

    def _layer_names(self, outline: Outline) -> list[str]:
        return list(dict.fromkeys(outline.layer_names + self._borrowed_layers))

    def _ground_layer(self) -> str:
        return (self._document and self._document.properties().get("material")) or _FIRST_GROUND

    def _draft(
        self, outline: Outline, request: DraftRequest, drafter: Drafter
    ) -> tuple[Draft, list[dict[str, Any]]]:
        """The draft, and the first layers if it paints a terrain that has none."""
        index = find(outline.steps, request.step) if request.step else None
        selected = None if index is None else outline.steps[index]
        earlier = outline.steps if request.is_copy else outline.steps[:index]
        names, first = self._layer_names(outline), []
        if not names and isinstance(paint := request.values.get("layer"), str) and paint.strip():
            names = first = list(dict.fromkeys([self._ground_layer(), paint]))
        drafter = replace(
            drafter,
            folder=(selected.recipe if selected else outline.path).parent,
            layers=names,
            earlier_tools=frozenset(str(one.table.get("tool")) for one in earlier if _is_enabled(one.table)),
        )
        return drafter.draft(request, selected and selected.table), [{"name": name} for name in first]

    def _describe_outline(self, outline: Outline) -> dict[str, Any]:
        names = self._layer_names(outline)
        return {
            "steps": [_describe_step(step) for step in outline.steps],
            "layers": describe_layers(outline),
            "layerNames": names,
            "firstPaints": [] if names else [name for name in _FIRST_PAINTS if name != self._ground_layer()],
            "properties": describe_properties(outline, self._settable()),
        }


def _is_enabled(step: dict[str, Any]) -> bool:
    return step.get("enabled") is not False


def _title(step: dict[str, Any]) -> str:
    """Its name, or else its tool and any layer."""
    return str(step.get("name") or " ".join(str(step[key]) for key in ("tool", "layer") if key in step))


def _describe_step(step: Item) -> dict[str, Any]:
    return {
        "key": step.key,
        "title": _title(step.table),
        "tool": str(step.table.get("tool", "")),
        "enabled": _is_enabled(step.table),
        "from": str(step.recipe) if step.own_index is None else None,
    }
