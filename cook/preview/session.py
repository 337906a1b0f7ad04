"""What the server knows: the last good tileset, and how the last build went."""

import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cook.errors import InputError
from cook.preview.scene import Scene

if TYPE_CHECKING:
    from cook.preview.steps import Drafter


class Session:
    """Written by the thread that builds, and read by those that answer the page."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._changed = threading.Condition()
        self._scene: Scene | None = None
        self._drafter: Callable[[], Drafter] | None = None
        self._state: dict[str, Any] = {"scene": None, "version": None, "drafts": False}
        self.tell("starting")

    def tell(self, status: str, error: str | None = None) -> None:
        """Say how things stand. The last good terrain stays."""
        with self._changed:
            self._state |= {"status": status, "error": error, "revision": uuid.uuid4().hex}
            self._changed.notify_all()

    def show(self, scene: Scene, status: str, drafter: "Callable[[], Drafter] | None") -> None:
        """Put a new version of the tileset on the page."""
        with self._changed:
            self._scene, self._drafter = scene, drafter
            self._state |= {"scene": scene.description, "version": uuid.uuid4().hex, "drafts": bool(drafter)}
            self.tell(status)

    def state(self, seen: str | None, patience: float) -> dict[str, Any]:
        """The state, once its revision is not the one `seen`, or after `patience` seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self._state["revision"] != seen, patience)
            return dict(self._state)

    def wait_for_first_build(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._scene or self._state["error"])

    def scene(self) -> Scene:
        if self._scene is None:
            raise InputError("nothing has been cooked yet")
        return self._scene

    def draft(self, request: bytes) -> dict[str, Any]:
        from pydantic import ValidationError

        from cook.preview.steps import Draft

        if self._drafter is None:
            raise InputError("steps can be drafted only when the asset itself is served")
        try:
            return self._drafter().draft(Draft.model_validate_json(request))
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{'.'.join(map(str, first['loc'])) or 'request'}: {first['msg']}") from None
