"""The preview's HTTP server: the tileset's files, the page, and the page's own routes under /_preview/."""

import json
import math
import mimetypes
import re
import secrets
import sys
from collections.abc import Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from cook.errors import CookError, InputError
from cook.preview.session import Session
from cook.preview.terrains import Terrains
from cook.remote.files import CONTENT_TYPES
from cook.tiling import TileId
from cook.workspace import digest
from formats.errors import FormatError
from formats.quantized_mesh import decompress

CESIUM_VERSION = "1.140"  # The release that the page is tested with.
CESIUM_CDN = f"https://cesium.com/downloads/cesiumjs/releases/{CESIUM_VERSION}/Build/Cesium/"

_PAGE = Path(__file__).with_name("page")
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)  # Any port, for tunnels.
_TILE = re.compile(r"([0-9]{1,2})/([0-9]{1,15})/([0-9]{1,15})")
_MESH = re.compile(f"mesh/{_TILE.pattern}")
_TEXTURE = re.compile(r"texture/([0-9]{1,3})")
_BINARY = "application/octet-stream"
_TYPES = CONTENT_TYPES | {  # The system's own table may be wrong about these, or lack them.
    "css": "text/css; charset=utf-8",
    "html": "text/html; charset=utf-8",
    "js": "text/javascript; charset=utf-8",
    "wasm": "application/wasm",
}
_MAX_BODY_BYTES = 1 << 20
_EDITS = ("apply", "arrange", "layer", "properties", "undo", "redo")
_LONG_POLL_SECONDS = 20.0  # How long a request for the next state is held.


class Reply(NamedTuple):
    body: bytes
    type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    gzipped: bool = False


def _error_reply(status: HTTPStatus, reason: object = "") -> Reply:
    return Reply(str(reason or status.phrase).encode(errors="replace"), status=status)


def _json(value: object) -> Reply:
    return Reply(json.dumps(value).encode(), "application/json")


def _file(folder: Path, name: str) -> Reply:
    """A file that is inside `folder` even after following links, and is not hidden."""
    try:
        root, path = folder.resolve(), (folder / name).resolve()
        if any(part.startswith(".") for part in path.relative_to(root).parts) or not path.is_file():
            return _error_reply(HTTPStatus.NOT_FOUND)
        body = path.read_bytes()
    except (OSError, ValueError, RuntimeError):
        return _error_reply(HTTPStatus.NOT_FOUND)
    suffix = path.suffix.lower().removeprefix(".")
    kind = _TYPES.get(suffix) or mimetypes.guess_type(name)[0] or _BINARY
    return Reply(body, kind, gzipped=suffix in ("terrain", "qm", "glb") and _is_gzipped(body))


def _is_gzipped(tile: bytes) -> bool:
    try:
        return decompress(tile) != tile
    except FormatError:
        return True  # The gzip is damaged. It is served as it is, so that the client reports that.


class Server(ThreadingHTTPServer):
    """Listens on 127.0.0.1 alone. `origins` may read the tileset's files from their own pages.

    A request to write must have the `token`, and there is none without `--edit`.
    """

    request_queue_size = 64
    allow_reuse_address = sys.platform != "win32"  # There it would let two servers listen on one port.

    def __init__(
        self, port: int, terrains: Terrains, token: str | None, cesium: Path | None, origins: Sequence[str]
    ) -> None:
        self.terrains, self.token, self.cesium, self.origins = terrains, token, cesium, origins
        super().__init__(("127.0.0.1", port), _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer would also look up the host's name.

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # Browsers often cancel requests.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        try:
            reply = self._answer(unquote(path), dict(parse_qsl(query)))
        except CookError as error:
            reply = _error_reply(HTTPStatus.UNPROCESSABLE_ENTITY, error)
        self._send(reply)

    do_HEAD = do_POST = do_GET

    def do_OPTIONS(self) -> None:
        self._send(Reply(b""))

    def _answer(self, path: str, query: dict[str, str]) -> Reply:
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):  # Stops DNS rebinding.
            return _error_reply(HTTPStatus.FORBIDDEN, "open this server as 127.0.0.1 or localhost")
        terrains, cesium = self.server.terrains, self.server.cesium
        session, name = terrains.find(path)
        if not name:
            return _file(_PAGE, "index.html" if session else "terrains.html")
        if not name.startswith("_preview/"):
            if not session:
                return _error_reply(HTTPStatus.NOT_FOUND)
            session.wait_for_first_build()  # Clients do not retry after a 404.
            return _file(session.folder, name)
        if self.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            return _error_reply(HTTPStatus.FORBIDDEN, "only the preview's own page may ask this")
        route = name.removeprefix("_preview/")
        if route.startswith("page/"):
            return _file(_PAGE, route.removeprefix("page/"))
        if route.startswith("cesium/") and cesium:
            return _file(cesium, route.removeprefix("cesium/"))
        if route == "terrains":
            paths = {name: str(asset.paths[0]) for name, asset in terrains.assets().items()}
            return _json({"folder": str(terrains.folder), "assets": list(paths.items())})
        if not session:
            return _error_reply(HTTPStatus.NOT_FOUND)
        return self._post(session, route) if self.command == "POST" else self._get(session, route, query)

    def _get(self, session: Session, route: str, query: dict[str, str]) -> Reply:
        if route == "state":
            return _json(self._state(session, query.get("after")))
        if match := _MESH.fullmatch(route):
            return Reply(session.scene().mesh(TileId(*map(int, match.groups()))), _BINARY)
        if match := _TEXTURE.fullmatch(route):
            return Reply(session.scene().texture(int(match[1])), _BINARY)
        if route == "ground":
            return _json(session.scene().ground(_number(query, "x"), _number(query, "y")))
        if route == "tools":
            from cook.preview.forms import catalogue

            return _json(catalogue())
        if route == "layer-files" and session.editor:
            return _json(session.editor.layer_files())
        return _error_reply(HTTPStatus.NOT_FOUND)

    def _post(self, session: Session, route: str) -> Reply:
        if route in _EDITS:
            return self._edit(session, route)
        if route == "open":
            self.server.terrains.open(session)
            return _json(None)
        if route == "keys":  # Of the meshes of the tiles that the body lists.
            tiles = [TileId(*map(int, parts)) for parts in _TILE.findall(self._body().decode("latin-1"))]
            return _json(dict(zip(map(str, tiles), map(session.scene().mesh_key, tiles), strict=True)))
        if route == "step":
            return _json(session.draft(self._body()))
        if route == "form" and session.editor:
            return _json(session.editor.form(self._body()))
        if route == "check-properties" and session.editor:
            return _json({"changed": session.editor.check_properties(self._body())})
        return _error_reply(HTTPStatus.NOT_FOUND)

    def _edit(self, session: Session, route: str) -> Reply:
        """Write the user's files. Replies with the new state, and the place of the step that was changed."""
        editor, headers = session.editor, self.headers
        if self.server.token is None or editor is None:
            return _error_reply(HTTPStatus.FORBIDDEN, "this server writes nothing; start it with --edit")
        if not self._has_token() or headers.get("Origin") != f"http://{headers['Host']}":
            return _error_reply(HTTPStatus.FORBIDDEN, "to edit, open the address that cook serve printed")
        index = None
        try:
            match route:
                case "apply":
                    index = session.apply(self._body())
                case "arrange":
                    index = editor.arrange(self._body())
                case "layer":
                    editor.change_layer(self._body())
                case "properties":
                    editor.change_properties(self._body())
                case "undo" | "redo":
                    editor.travel(route)
        finally:
            session.publish()  # A refused Undo changes the history too.
        state = self._state(session, None)
        self.server.terrains.open(session, edited=True)
        return _json({"index": index, "state": state})

    def _state(self, session: Session, seen: str | None) -> dict[str, Any]:
        """No reply holds the token: the page has it from the address that was printed."""
        server = self.server
        return session.state(seen, _LONG_POLL_SECONDS) | {
            "editable": self._has_token(),
            "locked": bool(server.token) and not self._has_token(),
            "listed": bool(server.terrains.folder),
            # A bare DEM's recipe is followed only with --edit.
            "followsRecipe": bool(server.token or (session.editor and not session.editor.recipe.header)),
            "cesium": "/_preview/cesium/" if server.cesium else CESIUM_CDN,
            "cesiumPackage": f"cesium@{CESIUM_VERSION}.0",
        }

    def _has_token(self) -> bool:
        sent, token = self.headers.get("X-Cook-Token", ""), self.server.token
        return token is not None and secrets.compare_digest(sent.encode(), token.encode())

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch("[0-9]{1,9}", length) or int(length) > _MAX_BODY_BYTES:
            raise InputError(f"expected a body of at most {_MAX_BODY_BYTES:,} bytes")
        return self.rfile.read(int(length))

    def _send(self, reply: Reply) -> None:
        """Caches must revalidate, since any file can change with the next save."""
        tag = f'"{digest(reply.body)}"'
        unchanged = reply.status == HTTPStatus.OK and self.headers.get("If-None-Match") == tag
        headers = {"Content-Type": reply.type, "Content-Length": str(len(reply.body)), "ETag": tag}
        headers |= {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff", "Vary": "Origin"}
        if self.server.token:  # In a frame, another site could trick the user into pressing Apply.
            headers["Content-Security-Policy"] = "frame-ancestors 'none'"
        if reply.gzipped:
            headers["Content-Encoding"] = "gzip"
        if self.command == "POST":
            headers["Connection"] = "close"  # Its body may not have been read.
        origin = self.headers.get("Origin")
        path = unquote(self.path.partition("?")[0])
        is_tile_file = "/_preview/" not in path and not path.endswith("/")
        if is_tile_file and origin and {origin, "*"} & set(self.server.origins):
            headers["Access-Control-Allow-Origin"] = "*" if "*" in self.server.origins else origin
            headers["Access-Control-Allow-Headers"] = "*"
        self.send_response(HTTPStatus.NOT_MODIFIED if unchanged else reply.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD" and not unchanged:
            self.wfile.write(reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged, so that the terminal shows only builds."""


def _number(query: dict[str, str], key: str) -> float:
    try:
        if math.isfinite(number := float(query[key])):
            return number
    except (KeyError, ValueError):
        pass
    raise InputError(f"expected a number for `{key}`")
