"""Check the tilesets that a web server or an object store really serves."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from cook.files import INDEXES
from cook.remote import is_web
from cook.remote.ledger import read_ledger
from cook.remote.stores import ORIGIN, Bucket, Website
from cook.verify.checks import Checks
from cook.verify.findings import Level, Report, TilesetReport
from cook.verify.served import Mirror
from cook.verify.tile import check_lone_tile
from cook.verify.tileset import TILE_CHECKS
from cook.workers import Threads

_CONNECTIONS = 16
_NOT_IN_NAMES = re.compile(r'[<>:"\\|?*]')  # Of files on Windows.


def verify_url(
    url: str, sample: int | None, origin: str | None, run: Checks, verify_folder: Callable[[Path], Report]
) -> Report:
    """Download what is at `url`, and check the copy with `verify_folder`; or check only a `sample` of it."""
    address, mark, query = url.partition("?") if is_web(url) else (url, "", "")
    parent, _, last = address.rpartition("/")
    address, indexes = (parent, (last,)) if last in INDEXES else (address, INDEXES)
    origin = (origin or ORIGIN).rstrip("/")
    store = Website(address + mark + query, origin) if is_web(url) else Bucket(address)
    with tempfile.TemporaryDirectory(prefix="cook-") as scratch:
        name = _NOT_IN_NAMES.sub("-", store.address.rpartition("/")[2]).strip(". ")
        root = Path(scratch, name or "tileset")
        reports = {}
        for folder in read_ledger(store, "").tilesets or [""]:
            report = reports[root / folder] = TilesetReport(f"{store.address}/{folder}".rstrip("/"))
            mirror = Mirror(store, folder, root / folder, report)
            for done, total in mirror.download(indexes, sample, Threads(_CONNECTIONS)):
                run.progress(f"{folder}: downloading".removeprefix(": "), done, total)
            _check_sample(root / folder, mirror.sampled, run, report)
        if sample is None:
            for local in verify_folder(root).tilesets:
                _merge(local, reports.setdefault(Path(local.path), TilesetReport(store.address)))
    return Report(list(reports.values()))


def _check_sample(folder: Path, names: list[str], run: Checks, report: TilesetReport) -> None:
    levels: dict[int, Level] = {}
    for name in names:
        first = name.partition("/")[0]
        level = int(first) if first.isdecimal() else 0
        levels.setdefault(level, Level(level)).tiles += 1
        if (folder / "layer.json").exists():
            report.checks += [check for check in TILE_CHECKS if check not in report.checks]
            report.add(name.partition(".")[0], check_lone_tile(folder / name, use_triangle=run.use_triangle))
    report.levels = [levels[level] for level in sorted(levels)]


def _merge(local: TilesetReport, served: TilesetReport) -> None:
    """Add the findings on the copy, except those that only repeat a failed download or a wrong hash."""
    known = {finding.tile for finding in served.findings if finding.check in ("download", "hash")}
    served.findings += [one._replace(tileset=served.path) for one in local.findings if one.tile not in known]
    served.checks += [check for check in local.checks if check not in served.checks]
    served.levels, served.notes = local.levels, served.notes + local.notes
