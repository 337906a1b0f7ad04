"""Shows a tileset in a browser, or an asset as it is edited."""

import functools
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
from cook.preview.server import Server
from cook.preview.terrains import Served, Terrains
from cook.recipe.discover import AssetSource, StrPath, as_overrides
from cook.runtime.opening import find_sources
from cook.runtime.tileset import Tileset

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
        """`path` is a tileset, a source to cook into a temporary folder, or a folder of assets.

        Without `port`, it is 8000 or else any that is free. `cesium` is a folder with CesiumJS, to use in
        place of the CDN. Pages from `origins` may read the tiles too. With `edit`, a page opened at
        `page_url`, which holds a secret, may change an asset's recipe and properties.
        """
        self._path, self._port, self._jobs, self._edit = Path(path), port, jobs, edit
        self._cesium = None if cesium is None else _find_cesium(Path(cesium))
        self._origins = [origin.rstrip("/") for origin in origins]
        self._overrides = as_overrides(recipe, settings)
        self._assets = find_sources(self._path, self._overrides)
        if edit and not self._assets:
            raise InputError(f"{path}: is already cooked; --edit needs the source that it was cooked from")
        self._token = secrets.token_urlsafe() if edit else None
        self._stopped = threading.Event()
        self._interrupted = threading.Event()  # Set to stop, or to cook an edit without waiting for a poll.

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            scratch = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="cook-", ignore_cleanup_errors=True)
            )
            folder = self._path if any(asset.subfolder for asset in self._assets) else None
            self._terrains = Terrains(Path(scratch), self._overrides, folder, self._interrupted.set)
            self.recipe: Path | None = None  # The one that the page writes, if there is only one.
            if not self._assets:
                session = self._terrains.add("", Tileset(self._path).folder, None).session
                self._tileset_watch = TilesetWatch(session.folder)
                if isinstance(outcome := session.show("tileset"), CookError):
                    raise outcome
            elif not folder:
                editor = self._terrains.add("", self._path, self._assets[0]).session.editor
                self.recipe = editor.recipe.path if editor else None
            server = stack.enter_context(self._listen())
            threading.Thread(target=server.serve_forever, args=(_SHUTDOWN_SECONDS,), daemon=True).start()
            stack.callback(server.shutdown)
            self.url = f"http://127.0.0.1:{server.server_address[1]}/"
            self.page_url = f"{self.url}?token={self._token}" if self._token else self.url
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
        if self._assets:
            yield from self._cook_on_change()
        elif served := self._terrains.current:
            while self._tileset_watch.wait(self._stopped):
                yield served.session.show(f"tileset changed at {time.strftime('%X')}")

    def _listen(self) -> Server:
        *preferred, last = [USUAL_PORT, 0] if self._port is None else [self._port]
        listen = functools.partial(
            Server, terrains=self._terrains, token=self._token, cesium=self._cesium, origins=self._origins
        )
        for port in preferred:
            with suppress(OSError):
                return listen(port)
        try:
            return listen(last)
        except OSError as error:
            raise InputError(f"port {last}: {error.strerror}; choose another with --port") from None

    def _cook_on_change(self) -> Iterator[str | CookError]:
        from cook.preview.recook import Recooker

        recookers: dict[Path, Recooker] = {}
        while True:
            self._interrupted.clear()
            if self._stopped.is_set():
                return
            if (served := self._terrains.current) is None:
                self._interrupted.wait(_SHUTDOWN_SECONDS)  # On Windows, an endless wait ignores Ctrl-C.
                continue
            recooker = recookers.setdefault(
                served.path, Recooker(served.session, self._overrides, self._jobs)
            )
            for outcome in recooker.follow(*self._source_of(served), self._interrupted):
                is_named = self._terrains.folder and isinstance(outcome, str)
                yield f"{served.path}: {outcome}" if is_named else outcome
            if served is not self._terrains.current:
                served.session.pause()

    def _source_of(self, served: Served) -> tuple[Path, AssetSource]:
        """Bare rasters are cooked from their recipe, once the page has made one."""
        assert served.asset and served.session.editor
        recipe = served.session.editor.recipe
        if self._edit and recipe.header and recipe.path.exists():
            return recipe.path, AssetSource(recipe.path.stem, (recipe.path,))
        return served.path, served.asset


def _find_cesium(folder: Path) -> Path:
    for candidate in (folder / "Build/Cesium", folder, folder / "cesium/Build/Cesium"):
        if (candidate / "Cesium.js").is_file():
            return candidate
    raise InputError(f"{folder}: holds no Cesium.js; name an unpacked release, or node_modules/cesium")
