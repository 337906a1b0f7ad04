"""Reading and writing files by name: in a folder or an object store through obstore, or over HTTP."""

import functools
import http.client
import os
import re
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from cook.errors import InputError
from cook.remote import is_url
from cook.remote.files import MAX_FILE, MAX_LISTING
from cook.remote.retries import Forbidden, Redirect, RemoteError, Retries, TransientError, error_for

ORIGIN = "https://viewer.example"  # Sent by default, as by a page on another site. It is never opened.

_VARIABLES = {"s3": "AWS", "gs": "GOOGLE", "az": "AZURE"}  # The prefixes of environment variables.
# obstore drops these settings of the environment if it is given any of its own.
_CLIENT_SETTINGS = """
    allow_http allow_invalid_certificates connect_timeout http1_only http2_only pool_idle_timeout
    pool_max_idle_per_host proxy_ca_certificate proxy_excludes proxy_url read_timeout timeout user_agent
""".split()  # noqa: SIM905
_STALL_SECONDS = 60  # Without a byte of a download.
_CHUNK = 1 << 18


class Download(NamedTuple):
    body: bytes  # As sent: it is not decompressed.
    headers: dict[str, str]  # By lower-case name.


class Partial(NamedTuple):
    """The start of a file that has been downloaded already."""

    version: str
    size: int


class Stream(NamedTuple):
    version: str  # Its ETag, or else its date and size. Empty if nothing tells one version from another.
    start: int  # Of the chunks in the file: 0, or the size of the `Partial`.
    size: int  # Of the whole file; 0 if unknown.
    is_gzipped: bool  # For transport, by Content-Encoding.
    chunks: Iterable[bytes]


def _version(etag: str | None, date: object, size: int) -> str:
    """Stores differ on whether a listing quotes an ETag."""
    return etag.replace('"', "") if etag else f"{date} {size}" if date else ""


class Bucket:
    """A folder, or a prefix in an object store. Credentials come from the environment. Thread-safe."""

    def __init__(self, address: str) -> None:
        self.address, self.is_folder = address.rstrip("/") or address, not is_url(address)
        self.retries = Retries()
        self._scheme, _, rest = self.address.partition("://")
        self._bucket, _, path = rest.partition("/")
        if self.is_folder:  # It may not exist yet, so names are taken from its drive's root.
            path = os.path.realpath(address)
            self._bucket = os.path.splitdrive(path)[0] + os.sep
            self._prefix = path.removeprefix(self._bucket).replace(os.sep, "/") + "/"
        elif self._scheme in _VARIABLES and self._bucket:
            self._prefix = path and urllib.parse.unquote(path) + "/"
        else:
            raise InputError(f"{address}: expected a folder, s3://BUCKET/PATH, gs://BUCKET/PATH or az://…")
        self._client = functools.cache(self._new_client)
        try:
            with self._errors(""):
                self._client(None)
        except ImportError:
            raise InputError(f"{address}: needs the extra `publish`; run: pip install obstore") from None

    def _new_client(self, upload_seconds: int | None) -> Any:
        """A download may take any time while bytes arrive. An upload shows no progress, so it has a limit."""
        from obstore import store

        if self.is_folder:
            return store.LocalStore(self._bucket)
        options: Any = {"allow_http": True}  # It is used only if the environment names an http:// endpoint.
        if upload_seconds:
            options |= {"timeout": f"{upload_seconds}s"}
        else:
            options |= {"timeout": "7d", "read_timeout": f"{_STALL_SECONDS}s"}
        if self._scheme == "gs":  # Else it unpacks gzipped files, and gives no length.
            options["default_headers"] = {"Accept-Encoding": "gzip"}
        for setting in _CLIENT_SETTINGS:
            if value := os.environ.get(f"{_VARIABLES[self._scheme]}_{setting.upper()}"):
                options[setting] = value
        retries: Any = {"max_retries": 2}  # These save a long listing from starting again.
        return store.from_url(
            f"{self._scheme}://{self._bucket}", client_options=options, retry_config=retries
        )

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of every file under `folder`, which is empty or ends in a slash, by its path there."""
        prefix = self._prefix + folder

        def request() -> dict[str, int]:
            with self._errors(folder):
                found = (file for page in self._client(None).list(prefix or None) for file in page)
                return {file["path"].removeprefix(prefix): file["size"] for file in found}

        return self.retries(request)

    def versions(self, folder: str, deep: bool) -> dict[str, str]:
        """The version of each file in `folder`, or if `deep` under it, by its path there."""
        prefix, client = self._prefix + folder, self._client(None)

        def request() -> dict[str, str]:
            with self._errors(folder):
                if deep:
                    files = [file for page in client.list(prefix or None) for file in page]
                else:
                    files = client.list_with_delimiter(prefix or None)["objects"]
            versions = {}
            for file in files:
                path, size = file["path"], file["size"]
                if path.startswith(prefix) and size:  # An empty file may stand for a folder.
                    versions[path.removeprefix(prefix)] = _version(file["e_tag"], file["last_modified"], size)
            return versions

        return self.retries(request)

    @contextmanager
    def stream(self, name: str, held: str | None, partial: Partial | None) -> Iterator[Stream | None]:
        """One try at a file, from after `partial` if that is current. It has no chunks if it is `held`."""
        from obstore.exceptions import NotModifiedError, PreconditionError

        def get(**options: object) -> Any:
            return self._client(None).get(self._prefix + name, options=options)

        def chunks(result: Any) -> Iterator[bytes]:
            with self._errors(name):
                yield from result.stream(_CHUNK)

        result, stream = None, None
        with self._errors(name), suppress(FileNotFoundError):
            if partial:
                with suppress(PreconditionError):
                    result = get(range={"offset": partial.size}, if_match=f'"{partial.version}"')
            try:
                result = result or (get(if_none_match=f'"{held}"') if held else get())
            except NotModifiedError:
                stream = Stream(held or "", 0, 0, False, ())
        if result:
            meta, is_gzipped = result.meta, result.attributes.get("Content-Encoding") == "gzip"
            version = _version(meta["e_tag"], meta["last_modified"], meta["size"])
            stream = Stream(version, result.range[0], meta["size"], is_gzipped, chunks(result))
        yield stream

    def get(self, name: str) -> Download | None:
        """A file; None if there is no such file."""

        def request() -> Download | None:
            with self._errors(name):
                try:
                    result = self._client(None).get(self._prefix + name)
                except FileNotFoundError:
                    return None
                headers = {key.lower(): value for key, value in result.attributes.items()}
                return Download(bytes(result.bytes()), headers)

        return self.retries(request)

    def put(self, name: str, data: bytes, headers: dict[str, str]) -> None:
        """Write a file atomically. A folder keeps no headers."""
        seconds = 120 << (len(data) >> 20).bit_length()  # Two minutes, or more, for each megabyte.
        attributes = None if self.is_folder else headers

        def request() -> None:
            with self._errors(name):
                self._client(seconds).put(
                    self._prefix + name, data, attributes=attributes, use_multipart=False
                )

        self.retries(request)

    def delete(self, name: str) -> None:
        def request() -> None:
            with self._errors(name), suppress(FileNotFoundError):  # An earlier try may have lost its answer.
                self._client(None).delete(self._prefix + name)

        self.retries(request)

    @contextmanager
    def _errors(self, name: str) -> Iterator[None]:
        from obstore.exceptions import BaseError, PermissionDeniedError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            cause = " ".join(str(error).partition("\n\nDebug source")[0].split())
            cause = re.sub(r"<\?xml.*<Message>(.*?)</Message>.*", r"\1", cause)  # A store's answer is XML.
            message = f"{self.address}/{name}: {cause}"
            if isinstance(error, PermissionDeniedError):
                raise Forbidden(message) from error
            if status := re.search(r"status code: (\d+)", cause):
                raise error_for(message, int(status[1])) from error
            raise (TransientError if "HTTP error" in cause else RemoteError)(message) from error


class _AnyStatus(urllib.request.HTTPErrorProcessor):
    """Hands back every reply as it is, so that no redirect is followed."""

    def http_response(self, request: Any, response: Any) -> Any:
        return response

    https_response = http_response


class Website:
    """A folder on a web server, read as a browser would. No redirect is followed. Thread-safe."""

    def __init__(self, address: str, origin: str = ORIGIN) -> None:
        address, _, self._query = address.partition("?")
        self.address, self.origin = address.rstrip("/"), origin
        self.retries = Retries()
        self._opener = urllib.request.build_opener(_AnyStatus)

    def get(self, name: str) -> Download | None:
        """A file, whose `name` may end in a query; None if the server hides it or lacks it."""
        path, mark, query = name.partition("?")
        limit = MAX_LISTING if path.endswith((".parquet", ".json.gz")) else MAX_FILE
        sent = {"Origin": self.origin, "Accept-Encoding": "gzip"}

        def request() -> Download | None:
            with self._open(urllib.parse.quote(path) + mark + query, sent) as reply:
                if reply.status in (403, 404, 410):  # S3 answers 403 for a missing file.
                    return None
                self._refuse_failure(path, reply, ", so give that address instead")
                body = bytearray()
                for chunk in self._chunks(name, reply):
                    body += chunk
                    if len(body) > limit:
                        raise RemoteError(f"{self.address}/{path}: is over {limit >> 20:,} MB")
                headers = {key.lower(): ", ".join(reply.headers.get_all(key)) for key in reply.headers}
                return Download(bytes(body), headers)

        return self.retries(request)

    @contextmanager
    def stream(self, name: str, held: str | None, partial: Partial | None) -> Iterator[Stream | None]:
        """As `Bucket.stream`. `name` is spelt as in a URL."""
        sent = {"If-None-Match": re.sub(r"^(W/)?(.*)", r'\1"\2"', held)} if held else {}
        if partial:
            with self._open(name, {"Range": f"bytes={partial.size}-"}) as reply:
                if reply.status not in (200, 206, 304, 404, 410, 416):
                    self._refuse_failure(name.partition("?")[0], reply)
                if reply.status == 206 and (stream := self._as_stream(name, reply))[:2] == partial:
                    yield stream
                    return
        with self._open(name, sent) as reply:
            if reply.status in (404, 410):
                yield None
            elif reply.status == 304 and held:
                yield Stream(held, 0, 0, False, ())
            else:
                self._refuse_failure(name.partition("?")[0], reply)
                yield self._as_stream(name, reply)

    def _as_stream(self, name: str, reply: Any) -> Stream:
        part = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", reply.headers.get("Content-Range", ""))
        start, size = (int(part[1]), int(part[2])) if part else (0, reply.length or 0)
        version = _version(reply.headers["ETag"], reply.headers["Last-Modified"], size)
        return Stream(
            version, start, size, reply.headers["Content-Encoding"] == "gzip", self._chunks(name, reply)
        )

    def _open(self, name: str, headers: dict[str, str]) -> Any:
        """The reply, whatever its status."""
        path, _, query = name.partition("?")
        url = urllib.parse.quote(f"{self.address}/{path}", "%/:@[]!$&'()*+,;=")
        query = "&".join(filter(None, (self._query, query)))
        headers = {"Accept": "*/*", "User-Agent": "cook", **headers}
        with self._errors(name):
            request = urllib.request.Request(f"{url}?{query}" if query else url, headers=headers)
            return self._opener.open(request, timeout=_STALL_SECONDS)

    def _refuse_failure(self, path: str, reply: Any, advice: str = "") -> None:
        message = f"{self.address}/{path}: HTTP {reply.status}"
        if 300 <= reply.status < 400 and (moved := reply.headers["Location"]):
            raise Redirect(f"{message}; it redirects to {moved.partition('?')[0]!r}{advice}", moved)
        if reply.status != 200:
            raise Forbidden(message) if reply.status == 403 else error_for(message, reply.status)

    def _chunks(self, name: str, reply: Any) -> Iterator[bytes]:
        with self._errors(name):
            while chunk := reply.read1(_CHUNK):
                yield chunk
            if reply.length:
                raise ConnectionError("the reply is cut short")

    @contextmanager
    def _errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            # A bad certificate is a ValueError too.
            is_permanent = isinstance(cause, ValueError | http.client.InvalidURL)
            message = f"{self.address}/{name.partition('?')[0]}: {cause}"
            raise (RemoteError if is_permanent else TransientError)(message) from error
