"""published.json.gz: the record, kept at the destination, of what `cook publish` has written there."""

import gzip
from pathlib import PureWindowsPath
from typing import Literal

from pydantic import BaseModel, ValidationError

from cook.errors import InputError
from cook.remote.files import MAX_LISTING, gunzip, is_tileset_file
from cook.remote.stores import Bucket, Website

LEDGER = "published.json.gz"
UNKNOWN = ""  # The fingerprint of a file that a publish was about to write or delete.


class PublishLedger(BaseModel):
    """Each tileset has one. That of a folder of tilesets has only `tilesets`."""

    version: Literal[1] = 1
    tilesets: list[str] = []  # Their paths, each ending in a slash.
    files: dict[str, str] = {}  # By path: the SHA-256 and the Cache-Control that it was written with.
    pending: dict[str, Literal["A", "M", "D"]] = {}  # The changes of publishes that did not finish.
    last: dict[str, Literal["A", "M", "D"]] = {}  # Those of the last that finished and changed something.
    last_expires: float | None = None  # Unix time. By then, caches have dropped what it replaced.


def read_ledger(store: Bucket | Website, folder: str) -> PublishLedger:
    """The ledger of `folder`, which is empty or ends in a slash; an empty one if it has none."""
    if (download := store.get(folder + LEDGER)) is None:
        return PublishLedger()
    try:
        ledger = PublishLedger.model_validate_json(gunzip(download.body, MAX_LISTING) or b"")
        names = [*ledger.files, *ledger.pending, *ledger.last]
        if all(map(is_tileset_file, names)) and all(map(_is_subfolder, ledger.tilesets)):
            return ledger
    except ValidationError:
        pass
    raise InputError(
        f"{store.address}/{folder}{LEDGER}: is damaged, or is from a later version of cook; "
        "remove it, and the next publish uploads everything"
    )


def write_ledger(bucket: Bucket, folder: str, ledger: PublishLedger) -> int:
    """Returns its size."""
    data = gzip.compress(ledger.model_dump_json().encode(), 1, mtime=0)
    bucket.put(folder + LEDGER, data, {"Content-Type": "application/gzip", "Cache-Control": "no-cache"})
    return len(data)


def _is_subfolder(path: str) -> bool:
    strict = PureWindowsPath(path)  # Either slash divides, and drives count.
    return path.endswith("/") and bool(strict.parts) and not strict.anchor and ".." not in strict.parts
