"""As much of S3, GCS, Azure and a web server as cook uses, in one server on the loopback."""

import gzip
import hashlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

DATE = "Mon, 11 Nov 2024 00:01:12 GMT"


class MockStores(ThreadingHTTPServer):
    """`before(method, key)` may return a status to answer with, and `cut(key)` how many bytes to send."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.objects = {}  # By "bucket/key": the body, and its Content-Encoding.
        self.paths, self.sent = [], {}  # Each request's target, and the bytes sent of each object.
        self.before = self.cut = lambda *_: None

    def handle_error(self, *_):
        pass  # A client may hang up.


def _etag(body):
    return f'"{hashlib.sha256(body).hexdigest()[:16]}"'


class _Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if key := self._admit():
            encoding = self.headers["Content-Encoding"] or self.headers["x-ms-blob-content-encoding"]
            self.server.objects[key] = body, encoding
            self._reply(200, b"", {"ETag": _etag(body)})

    def do_GET(self):
        if not (key := self._admit()):
            return None
        query = dict(parse_qsl(urlsplit(self.path).query))
        if "list-type" in query or "comp" in query:
            return self._reply(200, self._listing(key, query.get("prefix", ""), "comp" in query).encode())
        if key not in self.server.objects:
            return self._reply(404)
        body, encoding = self.server.objects[key]
        headers = {"ETag": _etag(body), "Last-Modified": DATE}
        if encoding and "gzip" not in self.headers.get("Accept-Encoding", "") and self._is_gcs():
            return self._reply(200, gzip.decompress(body), headers | {"Content-Length": None})
        if self.headers["If-None-Match"] == _etag(body):
            return self._reply(304, b"", headers)
        if self.headers["If-Match"] not in (None, _etag(body)):
            return self._reply(412)
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        headers |= {"Content-Encoding": encoding, "Content-Length": len(body) - start}
        if "Range" in self.headers:
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        part = body[start:][: self.server.cut(key)]
        self.server.sent[key] = self.server.sent.get(key, 0) + len(part)
        return self._reply(206 if "Range" in self.headers else 200, part, headers)

    def _is_gcs(self):
        return not self.headers.get("Authorization", "").startswith(("AWS", "SharedKey"))

    def _admit(self):
        self.server.paths.append(self.path)
        key = unquote(urlsplit(self.path).path).strip("/")
        if status := self.server.before(self.command, key):
            return self._reply(
                status, b"", {"Location": f"{self.server.url}/moved/{key}"} if status == 302 else {}
            )
        return key

    def _listing(self, bucket, prefix, is_azure):
        rows = ""
        for key, (body, _) in sorted(self.server.objects.items()):
            if key.startswith(f"{bucket}/{prefix}"):
                name, size = escape(key.partition("/")[2]), len(body)
                rows += (
                    f"<Blob><Name>{name}</Name><Properties><Last-Modified>{DATE}</Last-Modified>"
                    f"<Etag>{_etag(body)[1:-1]}</Etag><Content-Length>{size}</Content-Length>"
                    "<Content-Type>a/b</Content-Type></Properties></Blob>"
                    if is_azure
                    else f"<Contents><Key>{name}</Key><Size>{size}</Size><ETag>{_etag(body)}</ETag>"
                    "<LastModified>2024-11-11T00:01:12Z</LastModified></Contents>"
                )
        return (
            f"<EnumerationResults><Blobs>{rows}</Blobs></EnumerationResults>"
            if is_azure
            else f"<List>{rows}</List>"
        )

    def _reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
