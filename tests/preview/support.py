"""Requests to a preview's server, as its page makes them."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

PATIENCE = 300  # Seconds, in case the kernels are still to be compiled.
REQUEST = {
    "mode": "rect",
    "points": [[2, -3], [9, -7]],
    "target": {},
    "tool": "raise",
    "values": {"amount": "2"},
}


def ask(url, path, method="GET", body=None, **headers):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
    connection.request(method, path, body, {key.replace("_", "-"): value for key, value in headers.items()})
    reply = connection.getresponse()
    reply.body = reply.read()
    connection.close()
    return reply


def state(preview):
    return json.loads(ask(preview.url, "/_preview/state").body)


def token(preview):
    return preview.page_url.partition("?token=")[2]


def post(preview, route, request):
    return json.loads(ask(preview.url, f"/_preview/{route}", "POST", json.dumps(request)).body)


def draft(preview, **changes):
    return post(preview, "step", REQUEST | changes)


def write(preview, route, headers=(), prefix="", **changes):
    """Make a change, such as Apply or Undo. A header that is None is left out."""
    own = {"Origin": preview.url.rstrip("/"), "X_Cook_Token": token(preview), **dict(headers)}
    sent = {name: value for name, value in own.items() if value is not None}
    return ask(preview.url, f"{prefix}/_preview/{route}", "POST", json.dumps(REQUEST | changes), **sent)


def outcome(preview):
    """How the next build went."""
    return preview.news.get(timeout=PATIENCE)
