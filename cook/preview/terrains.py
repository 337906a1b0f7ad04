"""The terrains that one server shows: a single one, or the assets of a folder."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cook.inputs import Inputs
from cook.preview.session import Session
from cook.recipe.discover import AssetSource, Overrides, find_assets
from cook.workspace import digest


class Served(NamedTuple):
    session: Session
    path: Path
    asset: AssetSource | None  # None for a tileset.


class Terrains:
    """Only the terrain that was opened last is cooked. The others keep their tiles and their history.

    An asset of a folder is served under its name, and a single terrain under the name "". Thread-safe.
    """

    def __init__(
        self, scratch: Path, overrides: Overrides, folder: Path | None, wake: Callable[[], None]
    ) -> None:
        """`wake` is called when there is something new to cook."""
        self.folder, self._scratch, self._overrides, self._wake = folder, scratch, overrides, wake
        self.current: Served | None = None
        self._served: dict[str, Served] = {}
        self._lock = threading.RLock()

    def add(self, name: str, path: Path, asset: AssetSource | None) -> Served:
        """Start to serve the asset or the tileset at `path`, and open it."""
        editor = None
        if asset:
            from cook.preview.editor import PageEditor

            editor = PageEditor(asset, path, self._overrides.recipe)
        with self._lock:
            tiles = self._scratch / str(len(self._served)) if asset else path
            session = Session(tiles, digest(os.path.realpath(path)), editor)
            self._served[name] = Served(session, path, asset)
            self.open(session)
            return self._served[name]

    def assets(self) -> dict[str, AssetSource]:
        """Those in the folder now, by name."""
        found = find_assets([self.folder], Inputs()) if self.folder else []
        return {asset.name: asset for asset in found}

    def find(self, url_path: str) -> tuple[Session | None, str]:
        """The terrain that a path such as /Hills/layer.json belongs to, and the rest of the path."""
        if not self.folder:
            return self._served[""].session, url_path.removeprefix("/")
        with self._lock:
            name = _name_in(url_path, list(self._served))
            if name is None and not url_path.startswith("/_preview/") and url_path != "/":
                assets = self.assets()
                if name := _name_in(url_path, list(assets)):
                    self.add(name, assets[name].paths[0], assets[name])
            if name is None:
                return None, url_path.removeprefix("/")
            return self._served[name].session, url_path.removeprefix(f"/{name}/")

    def open(self, session: Session, *, edited: bool = False) -> None:
        """Cook this terrain from now on. If it has just been `edited`, do not wait for a poll."""
        with self._lock:
            before = self.current
            self.current = next(one for one in self._served.values() if one.session is session)
            if before and before is not self.current:
                before.session.pause()
            if edited or before is not self.current:
                self._wake()


def _name_in(url_path: str, names: list[str]) -> str | None:
    return next((name for name in names if url_path.startswith(f"/{name}/")), None)
