"""Show a tileset in a browser, or an asset as it is edited."""

import functools
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from cook.api.watch import wait_for_change, watch
from cook.errors import CookError, InputError
from cook.files import signature
from cook.preview.scene import Scene
from cook.preview.server import Server
from cook.preview.session import Session
from cook.recipe.discover import StrPath, as_overrides
from cook.runtime.opening import find_source
from cook.runtime.tileset import Tileset, find_index
from cook.surface.projection import Scaling
from cook.workspace import Threads

if TYPE_CHECKING:
    from cook.preview.steps import Drafter

USUAL_PORT = 8000

_POLL_SECONDS = 0.1


class Preview:
    """A server on 127.0.0.1 for as long as the `with` block lasts. `follow` keeps it up to date.

    with Preview("Hills.terrain") as preview:
        print(preview.url)
        for news in preview.follow():
            print(news)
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
    ) -> None:
        """`path` is a tileset, or one source to cook into a temporary folder.

        Without `port`, it is 8000 or else any that is free. `cesium` is a folder with CesiumJS, to use in
        place of the CDN. Pages from `origins` may read the tiles too.
        """
        self._path, self._port, self._jobs = Path(path), port, jobs
        self._cesium = None if cesium is None else _find_cesium(Path(cesium))
        self._origins = [origin.rstrip("/") for origin in origins]
        self._overrides = as_overrides(recipe, settings)
        self._asset = find_source(self._path, self._overrides)
        if self._asset and self._asset.subfolder:  # A folder that holds one asset.
            self._path = self._asset.paths[0]
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._asset:
                folder = stack.enter_context(
                    tempfile.TemporaryDirectory(prefix="cook-", ignore_cleanup_errors=True)
                )
                self._session = Session(Path(folder))
            else:
                self._session = Session(Tileset(self._path).folder)
                self._seen = _index_signature(self._session.folder)
                self._show("tileset")
            server = stack.enter_context(self._listen())
            threading.Thread(target=server.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
            stack.callback(server.shutdown)
            self.url = f"http://127.0.0.1:{server.server_address[1]}/"
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._stack.close()

    def stop(self) -> None:
        """Make `follow` return. Any thread may call it."""
        self._stopped.set()

    def follow(self) -> Iterator[str | CookError]:
        """Recook the source whenever it is saved, or notice each build of the tileset. Yields how it went."""
        for outcome in self._builds() if self._asset else self._commits():
            try:
                if isinstance(outcome, CookError):
                    raise outcome
                self._show(outcome)
            except CookError as error:
                self._session.tell(f"failed at {time.strftime('%X')}", str(error))
                yield error
            else:
                yield outcome

    def _listen(self) -> Server:
        *rather, last = [USUAL_PORT, 0] if self._port is None else [self._port]
        listen = functools.partial(Server, session=self._session, cesium=self._cesium, origins=self._origins)
        for port in rather:
            with suppress(OSError):
                return listen(port)
        try:
            return listen(last)
        except OSError as error:
            raise InputError(f"port {last}: {error.strerror}; choose another with --port") from None

    def _builds(self) -> Iterator[str | CookError]:
        recipe, settings, _ = self._overrides
        started = 0.0

        def begin() -> None:
            nonlocal started
            started = time.monotonic()
            self._session.tell("cooking…")

        options = {"recipe": recipe, "settings": settings, "jobs": self._jobs}
        for report in watch([self._path], self._session.folder, stop=self._stopped, begin=begin, **options):
            if isinstance(report, CookError):
                yield report
            elif (asset := report.assets[0]).error:
                yield InputError(asset.error)
            else:
                seconds = time.monotonic() - started
                summary = f"cooked {asset.cooked:,} of {asset.tiles:,} tiles in {seconds:.1f} s"
                yield "\n".join([summary, *(f"warning: {warning}" for warning in asset.warnings)])

    def _commits(self) -> Iterator[str]:
        while wait_for_change(self._last_commit, self._seen, self._stopped):
            self._seen = self._last_commit()
            yield f"tileset changed at {time.strftime('%X')}"

    def _last_commit(self) -> list[int] | None:
        """The signature of layer.json, which counts only once the build has finished its commit."""
        folder = self._session.folder
        return self._seen if (folder / "UNFINISHED").exists() else _index_signature(folder)

    def _show(self, status: str) -> None:
        scene = Scene(self._session.folder)
        self._session.show(scene, status, self._drafter(scene.tileset))

    def _drafter(self, tileset: Tileset) -> "Callable[[], Drafter] | None":
        """Steps are in the asset's own coordinates. Only a game terrain's tiles say what those are."""
        asset, is_game = (
            self._asset,
            not tileset.tiling.is_globe and tileset.properties.get("placement") == {},
        )

        @functools.cache
        def make() -> "Drafter":
            from cook.preview.steps import Drafter
            from cook.verify.source import open_source

            folder = self._path if self._path.is_dir() else self._path.parent
            if asset is None or is_game:
                return Drafter(Scaling((1.0, -1.0)), None, folder)
            with open_source(asset, self._overrides, tileset, Threads(self._jobs)) as terrain:
                return Drafter(terrain.projection, terrain.asset.crs, folder)

        return make if asset or is_game else None


def _index_signature(folder: Path) -> list[int] | None:
    return signature(index) if (index := find_index(folder)) else None


def _find_cesium(folder: Path) -> Path:
    for place in (folder / "Build/Cesium", folder, folder / "cesium/Build/Cesium"):
        if (place / "Cesium.js").is_file():
            return place
    raise InputError(f"{folder}: holds no Cesium.js; name an unpacked release, or node_modules/cesium")
