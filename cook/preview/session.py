"""The state that the building thread and the server's threads share."""

import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cook.errors import CookError, InputError
from cook.preview.recipe_file import RecipeFile
from cook.preview.scene import Scene
from cook.preview.source import CookedSource
from cook.recipe.writing import step_text


class Session:
    """The last good version of the tileset, and how the last build went. Thread-safe."""

    def __init__(
        self,
        folder: Path,
        source_id: str,
        recipe: RecipeFile | None,
        token: str | None,
        on_edit: Callable[[], None],
    ) -> None:
        """`source_id` differs between assets. A request to write the recipe must have the `token`, and there
        is none without `--edit`. `on_edit` is called after each write.
        """
        self.folder, self.recipe, self.token, self._on_edit = folder, recipe, token, on_edit
        self._changed = threading.Condition()
        self._scene: Scene | None = None
        self._state: dict[str, Any] = {"source": source_id, "scene": None, "version": None, "drafts": False}
        self.report("starting")

    def report(self, status: str, error: str | None = None, progress: float | None = None) -> None:
        """Tell the page the build's status, and its progress from 0 to 1. The last good scene stays."""
        with self._changed:
            revision = uuid.uuid4().hex
            self._state |= {"status": status, "error": error, "progress": progress, "revision": revision}
            self._changed.notify_all()

    def progress(self, status: str, share: float) -> None:
        """Report progress, unless the build is only a retry of one whose error is shown."""
        with self._changed:
            if not self._state["error"]:
                self.report(status, progress=share)

    def show(self, status: str, source: CookedSource | None = None) -> str | CookError:
        """Put the folder's tileset on the page. Returns `status`, or the error if it cannot be read."""
        try:
            scene = Scene(self.folder, source)
        except CookError as error:
            return self.fail(error)
        with self._changed:
            self._scene = scene
            self._state.update(scene=scene.description, version=uuid.uuid4().hex, drafts=scene.can_draft)
            self.report(status)
        return status

    def fail(self, error: CookError) -> CookError:
        """Put an error on the page, and return it."""
        self.report(f"failed at {time.strftime('%X')}", str(error))
        return error

    def state(self, seen: str | None, timeout: float) -> dict[str, Any]:
        """The state, once its revision is not the one `seen`, or after `timeout` seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self._state["revision"] != seen, timeout)
            return self._state | {"recipe": self._describe_recipe()}

    def wait_for_first_build(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._scene or self._state["error"])

    def scene(self) -> Scene:
        if self._scene is None:
            raise InputError("nothing has been cooked yet")
        return self._scene

    def draft(self, body: bytes) -> dict[str, Any]:
        """A drafted step's `text`, its error as `fault`, and the image of its weight as `mask`."""
        from cook.preview.draft import DraftRequest

        drafter = self.scene().drafter
        step, error, region = drafter.draft(DraftRequest.parse(body))
        text = step_text(step)
        if self.recipe and self.recipe.header and not self.recipe.path.exists():
            text = f"{self.recipe.header}\n{text}"
        return {"text": text, "fault": error, "mask": drafter.weight_image(region)}

    def apply(self, body: bytes) -> None:
        """Add a drafted step to the recipe."""
        from cook.preview.draft import DraftRequest

        assert self.recipe
        step, error, _ = self.scene().drafter.draft(DraftRequest.parse(body))
        if error:
            raise InputError(error)
        self.recipe.add_step(step)
        self._on_edit()

    def undo(self) -> None:
        assert self.recipe
        self.recipe.undo()
        self._on_edit()

    def _describe_recipe(self) -> dict[str, Any] | None:
        if (recipe := self.recipe) is None:
            return None
        return {
            "path": str(recipe.path),
            "exists": recipe.path.exists(),
            "served": bool(self.token or not recipe.header),  # Whether saving it updates the page.
            "undo": recipe.last_tool,
        }
