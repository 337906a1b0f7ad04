"""The state that the building thread and the server's threads share."""

import threading
import time
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cook.errors import CookError, InputError
from cook.preview.scene import Scene
from cook.preview.source import CookedSource
from cook.recipe.writing import step_text

if TYPE_CHECKING:
    from cook.preview.draft import Drafter
    from cook.preview.editor import PageEditor

_PAUSED = "paused while another terrain is open"


class Session:
    """The last good version of one terrain's tileset, and how the last build went. Thread-safe."""

    def __init__(self, folder: Path, source_id: str, editor: "PageEditor | None") -> None:
        """`source_id` differs between assets. A tileset has no `editor`."""
        self.folder, self.editor = folder, editor
        self._changed = threading.Condition()
        self._scene: Scene | None = None
        self._state: dict[str, Any] = {"source": source_id, "scene": None, "version": None, "drafts": False}
        self._state["revision"] = time.time_ns() // 1000  # So that it also rises across a restart.
        self.report("starting")

    def report(self, status: str, error: str | None = None, progress: float | None = None) -> None:
        """Tell the page the build's status, and its progress from 0 to 1. The last good scene stays."""
        self.publish(status=status, error=error, progress=progress)

    def publish(self, **changes: object) -> None:
        """Make a new revision of the state, which pages then fetch."""
        with self._changed:
            self._state |= changes | {"revision": self._state["revision"] + 1}
            self._changed.notify_all()

    def pause(self) -> None:
        self.publish(status=_PAUSED, progress=None)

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
        if self.editor:
            self.editor.cooked(scene.painted_layers)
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
            self._changed.wait_for(lambda: str(self._state["revision"]) != seen, timeout)
            state = dict(self._state)
        return state | {"recipe": self.editor and self.editor.describe()}

    def wait_for_first_build(self) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: self._scene or self._state["error"] or self._state["status"] == _PAUSED
            )

    def scene(self) -> Scene:
        if self._scene is None:
            raise InputError("nothing has been cooked yet")
        return self._scene

    def draft(self, body: bytes) -> dict[str, Any]:
        """A drafted step's `text`, its error as `fault`, and the image of its weight as `mask`."""
        from cook.preview.draft import DraftRequest

        request, drafter = DraftRequest.parse(body), self._drafter()
        if self.editor:
            draft, text = self.editor.draft(request, drafter)
        else:
            draft = drafter.draft(request)
            text = step_text(draft.step)
        return {"text": text, "fault": draft.error, "mask": drafter.weight_image(draft.region)}

    def apply(self, body: bytes) -> int:
        from cook.preview.draft import DraftRequest

        assert self.editor
        return self.editor.apply(DraftRequest.parse(body), self._drafter())

    def _drafter(self) -> "Drafter":
        """While an asset does not cook, nothing can be drawn on it, but its steps can still be mended."""
        from cook.preview.draft import Drafter

        try:
            return self.scene().drafter
        except InputError:
            if not self.editor:
                raise
            return Drafter()
