"""Reading and writing files by name: in a folder or an object store through obstore, or over HTTP."""

import http.client
import os
import re
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

from cook.errors import CookError, InputError
from cook.remote import is_url
from cook.remote.files import MAX_FILE

ORIGIN = "https://viewer.example"  # Sent by default, as by a page on another site. It is never opened.

_SCHEMES = ("s3", "gs", "az")
_RETRIES: Any = {"max_retries": 5, "retry_timeout": timedelta(minutes=3)}
_TIMEOUT_SECONDS = 60


class RemoteError(CookError):
    """A store or server that cannot be reached, or that refuses a request."""


class Download(NamedTuple):
    body: bytes  # As sent: it is not decompressed.
    headers: dict[str, str]  # By lower-case name.


class Bucket:
    """A folder, or a prefix in an object store. Credentials come from the environment. Thread-safe."""

    def __init__(self, address: str) -> None:
        self.address, self._is_folder = address.rstrip("/") or address, not is_url(address)
        scheme, _, rest = address.partition("://")
        if not self._is_folder and (scheme not in _SCHEMES or not rest.partition("/")[0]):
            raise InputError(f"{address}: expected a folder, s3://BUCKET/PATH, gs://BUCKET/PATH or az://…")
        try:
            from obstore import store
        except ImportError:
            raise InputError(
                f'{address}: needs the extra `publish`; in a clone of cook, run: pip install ".[publish]"'
            ) from None
        with self._errors(""):
            if self._is_folder:  # It may not exist yet, so names are taken from its drive's root.
                path = os.path.realpath(address)
                root = os.path.splitdrive(path)[0] + os.sep
                self._store: Any = store.LocalStore(root)
                self._prefix = path.removeprefix(root).replace(os.sep, "/") + "/"
            else:  # An endpoint of plain HTTP is used only if the environment names one.
                options: Any = {"client_options": {"allow_http": True}, "retry_config": _RETRIES}
                self._store, self._prefix = store.from_url(self.address, **options), ""

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of every file under `folder`, which is empty or ends in a slash, by its path there."""
        with self._errors(folder):
            prefix = self._prefix + folder
            found = (file for page in self._store.list(prefix or None) for file in page)
            return {file["path"].removeprefix(prefix): file["size"] for file in found}

    def get(self, name: str) -> Download | None:
        """A file; None if there is no such file."""
        with self._errors(name):
            try:
                result = self._store.get(self._prefix + name)
            except FileNotFoundError:
                return None
            headers = {key.lower(): value for key, value in result.attributes.items()}
            return Download(bytes(result.bytes()), headers)

    def put(self, name: str, data: bytes, headers: dict[str, str]) -> None:
        """Write a file atomically. A folder keeps no headers."""
        with self._errors(name):
            attributes = None if self._is_folder else headers
            self._store.put(self._prefix + name, data, attributes=attributes, use_multipart=False)

    def delete(self, name: str) -> None:
        with self._errors(name):
            self._store.delete(self._prefix + name)

    @contextmanager
    def _errors(self, name: str) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            cause = " ".join(str(error).partition("\n\nDebug source")[0].split())
            cause = re.sub(r"<\?xml.*<Message>(.*?)</Message>.*", r"\1", cause)  # A store's answer is XML.
            raise RemoteError(f"{self.address}/{name}: {cause}") from error


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        return None


class Website:
    """A folder on a web server, read as a browser would. No redirect is followed. Thread-safe."""

    def __init__(self, address: str, origin: str = ORIGIN) -> None:
        self.address, _, self._query = address.partition("?")
        self.address, self.origin = self.address.rstrip("/"), origin
        self._opener = urllib.request.build_opener(_NoRedirects)

    def get(self, name: str) -> Download | None:
        """A file, whose `name` may end in a query; None if the server hides it or lacks it."""
        path, _, query = name.partition("?")
        url, query = (
            f"{self.address}/{urllib.parse.quote(path)}",
            "&".join(filter(None, (self._query, query))),
        )
        headers = {"Origin": self.origin, "Accept-Encoding": "gzip", "Accept": "*/*", "User-Agent": "cook"}
        try:
            request = urllib.request.Request(f"{url}?{query}" if query else url, headers=headers)
            with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as reply:
                body = reply.read(MAX_FILE)
                if reply.length or reply.read(1):
                    raise RemoteError(f"{url}: the reply is cut short, or is over {MAX_FILE >> 20} MB")
                return Download(
                    body, {key.lower(): ", ".join(reply.headers.get_all(key)) for key in reply.headers}
                )
        except urllib.error.HTTPError as error:
            with error:
                if error.code in (403, 404, 410):  # S3 answers 403 for a missing file.
                    return None
                moved = error.headers.get("Location")
                advice = f"; it redirects to {moved!r}, so give that address instead" if moved else ""
                raise RemoteError(f"{url}: HTTP {error.code}{advice}") from error
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise RemoteError(f"{url}: {getattr(error, 'reason', error)}") from error
