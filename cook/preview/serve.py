"""Shows a tileset in a browser, or an asset as it is edited."""

import functools
import os
import secrets
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from cook.api.watch import TilesetWatch
from cook.errors import CookError, InputError
from cook.preview.recipe_file import RecipeFile
from cook.preview.server import Server
from cook.preview.session import Session
from cook.recipe.discover import AssetSource, StrPath, as_overrides
from cook.runtime.opening import find_source
from cook.runtime.tileset import Tileset
from cook.workspace import digest

USUAL_PORT = 8000

_SHUTDOWN_SECONDS = 0.1  # The longest that the server takes to notice that it should stop.


class Preview:
    """A server on 127.0.0.1 for as long as the `with` block lasts. `follow` keeps it up to date.

    with Preview("Hills.terrain") as preview:
        print(preview.page_url)
        for outcome in preview.follow():
            print(outcome)
    """

    def __init__(
        self,
        path: StrPath,
        *,
        port: int | None = None,
        cesium: StrPath | None = None,
        origins: Sequence[str] = (),
        recipe: StrPath | None = None,
        settings: Sequence[str] = (),
        jobs: int | None = None,
        edit: bool = False,
    ) -> None:
        """`path` is a tileset, or one source to cook into a temporary folder.

        Without `port`, it is 8000 or else any that is free. `cesium` is a folder with CesiumJS, to use in
        place of the CDN. Pages from `origins` may read the tiles too. With `edit`, a page opened at
        `page_url`, which holds a secret, may add steps to the file `recipe_file.path`.
        """
        self._path, self._port, self._jobs, self._edit = Path(path), port, jobs, edit
        self._cesium = None if cesium is None else _find_cesium(Path(cesium))
        self._origins = [origin.rstrip("/") for origin in origins]
        self._overrides = as_overrides(recipe, settings)
        self._asset = find_source(self._path, self._overrides)
        if edit and not self._asset:
            raise InputError(f"{path}: is already cooked; --edit needs the source that it was cooked from")
        if self._asset and self._asset.subfolder:  # A folder that holds one asset.
            self._path = self._asset.paths[0]
        self.recipe_file = self._asset and RecipeFile(self._asset, self._path, self._overrides.recipe)
        self._stopped = threading.Event()
        self._interrupted = threading.Event()  # Set to stop, or to cook an edit without waiting for a poll.

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._asset:
                scratch = tempfile.TemporaryDirectory(prefix="cook-", ignore_cleanup_errors=True)
                folder = Path(stack.enter_context(scratch))
            else:
                folder = Tileset(self._path).folder
            token = secrets.token_urlsafe() if self._edit else None
            source_id = digest(os.path.realpath(self._path))
            self._session = Session(folder, source_id, self.recipe_file, token, self._interrupted.set)
            if not self._asset:
                self._tileset_watch = TilesetWatch(folder)
                if isinstance(outcome := self._session.show("tileset"), CookError):
                    raise outcome
            server = stack.enter_context(self._listen())
            threading.Thread(target=server.serve_forever, args=(_SHUTDOWN_SECONDS,), daemon=True).start()
            stack.callback(server.shutdown)
            self.url = f"http://127.0.0.1:{server.server_address[1]}/"
            self.page_url = f"{self.url}?token={token}" if token else self.url
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._stack.close()

    def stop(self) -> None:
        """Make `follow` return. Any thread may call it."""
        self._stopped.set()
        self._interrupted.set()

    def follow(self) -> Iterator[str | CookError]:
        """Recook the source whenever it is saved, or notice each build of the tileset. Yields how it went."""
        if self._asset and self.recipe_file:
            yield from self._cook_on_change(self._asset, self.recipe_file)
        else:
            while self._tileset_watch.wait(self._stopped):
                yield self._session.show(f"tileset changed at {time.strftime('%X')}")

    def _listen(self) -> Server:
        *preferred, last = [USUAL_PORT, 0] if self._port is None else [self._port]
        listen = functools.partial(Server, session=self._session, cesium=self._cesium, origins=self._origins)
        for port in preferred:
            with suppress(OSError):
                return listen(port)
        try:
            return listen(last)
        except OSError as error:
            raise InputError(f"port {last}: {error.strerror}; choose another with --port") from None

    def _cook_on_change(self, asset: AssetSource, recipe: RecipeFile) -> Iterator[str | CookError]:
        from cook.preview.recook import Recooker

        recooker = Recooker(self._session, self._overrides, self._jobs, recipe.path.parent)
        while not self._stopped.is_set():
            if self._edit and recipe.header and recipe.path.exists():  # Bare rasters now have a recipe.
                source = recipe.path, AssetSource(recipe.path.stem, (recipe.path,))
            else:
                source = self._path, asset
            yield from recooker.follow(*source, self._interrupted)
            self._interrupted.clear()


def _find_cesium(folder: Path) -> Path:
    for candidate in (folder / "Build/Cesium", folder, folder / "cesium/Build/Cesium"):
        if (candidate / "Cesium.js").is_file():
            return candidate
    raise InputError(f"{folder}: holds no Cesium.js; name an unpacked release, or node_modules/cesium")
