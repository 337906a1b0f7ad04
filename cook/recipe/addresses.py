"""Sources at addresses: which files an address means, and their local copies."""

import fnmatch
import glob
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from cook.errors import InputError, reading
from cook.files import MANIFEST
from cook.inputs import Inputs
from cook.recipe.folders import is_asset, may_be_source, sources_in
from cook.remote import is_url, is_web
from cook.remote.fetch import Copies, Wanted
from cook.remote.permission import fetching, split, without_query
from cook.remote.retries import Forbidden
from cook.sources.archives import ARCHIVE, is_archive
from cook.sources.limits import MAX_FILES, MAX_VRT_BYTES
from cook.sources.offline import any_case
from cook.sources.selection import SIDE_FILES
from cook.sources.settings import SourceGroup
from cook.workers import Threads
from formats import vrt
from formats.text import check_size

_LISTINGS_AT_ONCE = 8


class _Source(NamedTuple):
    """What one address means."""

    copies: list[Path]  # Of its folder, or of each raster.
    wanted: list[Wanted]  # With their side files.
    inside: str = ""  # A pattern of members, if they are archives.


def fetch_named(addresses: list[str], inputs: Inputs) -> dict[str, list[Path]]:
    """The copies of addresses on the command line, which need no other permission."""
    with fetching(addresses):
        sources = _fetch(addresses)
    inputs.fetched_sources |= {address: [] for address in addresses}
    return {address: [copy / one.inside for copy in one.copies] for address, one in sources.items()}


def fetch_patterns(addresses: Sequence[str], inputs: Inputs) -> dict[str, list[str]]:
    """The local patterns that stand for addresses in a recipe's `files`."""
    patterns = {}
    for address, source in _fetch(addresses).items():
        paths = source.copies
        if paths[0].is_dir() and not is_asset(paths[0]):
            assets, rasters = sources_in(paths[0], inputs)
            paths = assets or rasters
        inside = "/" * bool(source.inside) + source.inside
        patterns[address] = [glob.escape(str(path)) + inside for path in paths]
    inputs.fetched_sources |= patterns
    return patterns


def with_copies(groups: list[SourceGroup], inputs: Inputs) -> list[SourceGroup]:
    """The groups with local patterns in place of addresses."""
    copies = fetch_patterns([name for group in groups for name in group.files if is_url(name)], inputs)
    files = (tuple(one for name in group.files for one in copies.get(name, [name])) for group in groups)
    return [group.model_copy(update={"files": own}) for group, own in zip(groups, files, strict=True)]


def _fetch(addresses: Sequence[str]) -> dict[str, _Source]:
    copies, addresses = Copies(), list(dict.fromkeys(addresses))
    for address in addresses:
        copies.permission.check(address)
    sources = list(Threads(_LISTINGS_AT_ONCE).map(_resolve, copies, addresses))
    due = [one for source in sources for one in source.wanted]
    done: set[str] = set()
    while due:  # Each round brings what the VRTs of the last one name.
        optional_first = sorted(due, key=lambda one: not one.is_optional)
        due, members = list({one.address: one for one in optional_first}.values()), []
        for one, copy in zip(due, copies.fetch(due), strict=True):
            if copy is None and not one.is_optional:
                raise InputError(f"{without_query(one.address)}: no such file or folder")
            members += _sources_of_vrt(one.address, copy) if copy and copy.suffix.lower() == ".vrt" else []
        done |= {one.address for one in due}
        due = []
        for address in sorted(set(members) - done):
            copies.permission.check(address)
            due += _with_side_files(copies, address)
    return dict(zip(addresses, sources, strict=True))


def _resolve(copies: Copies, address: str) -> _Source:
    inside = ""
    if found := re.fullmatch(f"(?i)(.*?{ARCHIVE})/(.+)", address) if not is_web(address) else None:
        address, inside = found[1], found[2]
    host, parts = split(address)
    if is_web(address):
        if not parts or without_query(address).endswith("/") or "*" in parts[-1]:
            raise InputError(f"{without_query(address)}: a web server lists no folder, so name each file")
        return _one_file(copies, address, inside)

    fixed = next((index for index, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    folder, pattern = "/".join([host, *parts[:fixed], ""]), parts[fixed:]
    if pattern:
        versions = copies.listing(folder, deep=pattern[1:] != [] or pattern == ["**"])
        stem, suffix = os.path.splitext(pattern.pop())
        pattern.append(stem + any_case(suffix))
        names = [name for name in versions if _matches(name.split("/"), pattern)]
        if not (names := [name for name in names if not name.lower().endswith(SIDE_FILES)]):
            raise InputError(f"{address}: no source matches this pattern")
        return _Source(
            [copies.path(folder + name) for name in sorted(names)], _listed(folder, names, versions), inside
        )

    may_be_file = bool(parts) and not address.endswith("/")
    try:
        versions = copies.listing(folder, deep=True)
    except Forbidden:
        if not may_be_file:
            raise
        versions = {}  # One file needs no right to list.
    if may_be_file and not versions:
        return _one_file(copies, folder[:-1], inside)
    if not (names := _sources_among(versions, whole=bool(parts) and parts[-1].lower().endswith(".terrain"))):
        raise InputError(f"{address}: holds no *.terrain folder and no raster")
    return _Source([copies.path(folder)], _listed(folder, names, versions))


def _one_file(copies: Copies, address: str, inside: str) -> _Source:
    if (path := copies.path(address)).suffix.lower() in (".toml", ".json"):
        raise InputError(
            f"{without_query(address)}: names other files, so keep it here, or name its asset's folder"
        )
    return _Source([path], _with_side_files(copies, address), inside)


def _with_side_files(copies: Copies, address: str) -> list[Wanted]:
    """On the web, a side file is another address, so it is asked for only if it is allowed."""
    beside = [
        name
        for name in _side_files(without_query(address))
        if not is_web(name) or copies.permission.is_allowed(name)
    ]
    return [Wanted(address), *(Wanted(name, is_optional=True) for name in beside)]


def _side_files(name: str) -> list[str]:
    """The files that may say where a raster lies, or how to read it."""
    stem, suffix = posixpath.splitext(name.removesuffix(".gz"))
    if is_archive(name) or not suffix:
        return []
    suffixes = [".prj", ".hdr", ".wld", f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", f"{suffix}.msk"]
    return [stem + (one.upper() if suffix.isupper() else one) for one in suffixes] + [f"{name}.aux.xml"]


def _listed(folder: str, names: list[str], versions: dict[str, str]) -> list[Wanted]:
    if len(names) > MAX_FILES:
        raise InputError(f"{folder}: matches {len(names):,} files, and the limit is {MAX_FILES:,}")
    wanted = {one.lower() for name in names for one in _side_files(name)}
    chosen = {*names, *(name for name in versions if name.lower() in wanted)}
    return [Wanted(folder + name, versions[name]) for name in sorted(chosen)]


def _sources_among(names: Iterable[str], whole: bool) -> list[str]:
    """What the search of a folder may take: rasters, and all of each asset, but nothing hidden or cooked."""
    paths = [PurePosixPath(name) for name in names if "/." not in f"/{name}"]
    cooked = {path.parent for path in paths if path.name in ("layer.json", MANIFEST)}
    assets = {path.parent for path in paths if path.name == "terrain.json"}
    assets |= {folder for path in paths for folder in path.parents if folder.suffix.lower() == ".terrain"}
    return [
        str(path)
        for path in paths
        if cooked.isdisjoint(path.parents)
        and (whole or may_be_source(path.name) or assets.intersection(path.parents))
    ]


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """As `glob` matches a path: * stays within a name and passes over hidden ones, and ** spans folders."""
    if not parts or not pattern:
        return not parts and pattern in ([], ["**"])
    if parts[0].startswith(".") and not pattern[0].startswith("."):
        return False
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _sources_of_vrt(address: str, copy: Path) -> list[str]:
    """The addresses of the files that it names beside itself. They are fetched only if they are allowed."""
    with reading(without_query(address)):
        check_size(copy.stat().st_size, MAX_VRT_BYTES)
        names = [source.name for source in vrt.decode(copy.read_bytes()).sources if source.relative]
    host, parts = split(address)
    paths = [posixpath.normpath(posixpath.join("/", *parts[:-1], name)) for name in names]
    return [host + (quote(path) if is_web(host) else path) for path in paths]
