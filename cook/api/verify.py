"""Check a tile, a tileset or a folder of tilesets, and measure them against their sources."""

import math
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from cook.api import side_files
from cook.errors import InputError, reading, writing
from cook.files import INDEXES, UNFINISHED
from cook.inputs import Inputs
from cook.pipeline import cache
from cook.pipeline.processes import Processes
from cook.pipeline.state import State
from cook.recipe.discover import AssetSource, Overrides, StrPath, as_overrides, as_paths, find_assets
from cook.remote import is_url, refuse_address
from cook.runtime.height_tiles import HeightTiles, is_pmtiles
from cook.runtime.opening import is_tile
from cook.runtime.tileset import Tileset, find_index, find_tilesets
from cook.store import Store
from cook.verify.checks import Checks
from cook.verify.findings import Finding, Report, TilesetReport, Violation, to_junit
from cook.verify.structure import require_triangle
from cook.verify.tile import check_lone_tile
from cook.verify.tileset import TILE_CHECKS, check_tileset
from cook.workers import Threads
from formats.change_list import parse_typed

__all__ = ["Finding", "Report", "verify"]


def verify(
    path: StrPath,
    sources: StrPath | Sequence[StrPath] = (),
    *,
    recipe: StrPath | None = None,
    settings: Sequence[str] = (),
    max_error: float | None = None,
    cross_check: bool = False,
    only: StrPath | None = None,
    junit: StrPath | None = None,
    sample: int | None = None,
    origin: str | None = None,
    jobs: int | None = None,
    processes: bool = False,
    scheduler: str | None = None,
    cache_dir: StrPath | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Report:
    """Run every check that applies to what is at `path`. What is wrong with it is reported, not raised.

    `sources`, `recipe`, `settings` and `processes` are as for `build`. Sources let it measure the true error.
    `max_error` is a bound that the finest level must hold at every sample, whatever the tileset promises.
    `only` is a file that lists the files to check, and `junit` a file to write the report to.
    With `only`, what the build cached of the sources is reused; `cache_dir` is the build's, if it had one.
    `path` may be a URL, as a string: then `sample` limits how many tiles are downloaded, and `origin` is that
    of the page that CORS must allow.
    """
    sources = as_paths(sources)
    if not sources and (recipe or settings or max_error is not None):
        raise InputError("--recipe, --set and --max-error apply to a source; name it with --source")
    if max_error is not None and not 0 < max_error < math.inf:
        raise InputError(f"--max-error must be a positive number of metres, not {max_error}")
    refuse_address(cache_dir, "--cache-dir")
    if cross_check:
        require_triangle()
    assets = find_assets(sources, Inputs()) if sources else []
    overrides = as_overrides(recipe, settings)
    keys = frozenset(re.sub(r"\.\d+|[\s\"']", "", setting.partition("=")[0]) for setting in settings)
    run = Checks(Threads(jobs), cross_check, None, progress or (lambda *_: None), Inputs(), max_error, keys)
    run = replace(run, cache_dir=Path(os.path.abspath(cache_dir)) if cache_dir else None)

    def verify_copy(copy: Path) -> Report:
        return _verify_folder(copy, assets, overrides, None, run)

    if is_url(path):
        if only is not None or (sample is not None and assets):
            raise InputError(f"{path}: --only needs a folder, and --source all the tiles, with no --sample")
        if scheduler:
            raise InputError(f"{path}: --scheduler needs a folder that the workers can read, not a URL")
        from cook.api.verify_url import verify_url

        report = verify_url(str(path), sample, origin, run, verify_copy)
    elif sample is not None or origin is not None:
        raise InputError(f"{path}: --sample and --origin apply to a URL")
    elif is_pmtiles(path := Path(path)):
        if only is not None:
            raise InputError(f"{path}: --only needs a tileset or a folder, not an archive")
        from cook.api.verify_archive import verify_archive

        report = verify_archive(path, bool(assets), verify_copy)
    elif path.is_file() and path.name not in INDEXES:
        if only is not None:
            raise InputError(f"{path}: --only needs a tileset or a folder, not one tile")
        report = Report([_verify_tile(path, assets, overrides, run)])
    else:
        folder = path.parent if path.is_file() else path
        with _on_workers(run, folder, scheduler, jobs, processes) as there:
            report = _verify_folder(folder, assets, overrides, only, there)
    if junit is not None:
        named = [path, recipe, only, *(file for asset in assets for file in asset.paths)]
        side_files.protect_inputs(Path(junit), named + [one.path for one in report.tilesets], run.inputs)
        side_files.write(Path(junit), to_junit(report))
    return report


@contextmanager
def _on_workers(
    run: Checks, folder: Path, scheduler: str | None, jobs: int | None, processes: bool
) -> Iterator[Checks]:
    """A cluster's workers read what they share from a hidden folder, beside the tiles or in the cache."""
    if not (scheduler and folder.is_dir()):
        with closing(Processes(jobs)) as runner:
            yield replace(run, runner=runner) if processes else run
        return
    from cook.pipeline.cluster import Cluster, connect

    parent = run.cache_dir or folder.absolute()
    with writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".cook-", dir=parent, ignore_cleanup_errors=True)
    with scratch as name, connect(scheduler) as client:
        yield replace(run, runner=Cluster(client, Path(name)), scratch=Path(name))


@contextmanager
def _open_store(folder: Path, run: Checks) -> Iterator[Store]:
    """A temporary store for a tileset's source. Only a check of some files trusts the build's cache too."""
    output, shared = Path(os.path.abspath(folder)), None
    if run.only is not None:
        run.inputs.know(State.load(cache.private_folder(output, run.cache_dir)).files)
        shared = cache.store_folder(output, run.cache_dir)
    with tempfile.TemporaryDirectory(prefix="cook-", dir=run.scratch, ignore_cleanup_errors=True) as name:
        yield Store(Path(name), shared)


def _verify_tile(path: Path, assets: list[AssetSource], overrides: Overrides, run: Checks) -> TilesetReport:
    """Check one tile. If it belongs to a tileset, its position and seams are checked too."""
    file = Path(os.path.abspath(path))
    for folder in file.parents[:4]:
        if find_index(folder) and _holds(Tileset(folder), file):
            asset = match_sources(folder, [folder], assets).get(folder)
            return _verify_tileset(folder, asset, overrides, replace(run, only={file}))
    if not is_tile(path):
        raise InputError(
            f"{path}: expected a tileset, or a .terrain, .qm or .glb tile; a source goes after --source"
        )
    if assets:
        raise InputError(f"{path}: belongs to no tileset, so nothing says where it lies on the source")
    report = TilesetReport(str(path.parent), [*TILE_CHECKS, *["cross-check"] * run.use_triangle])
    report.notes.append(f"{path.name} belongs to no tileset, so its position, seams and lines are unknown")
    report.add(path.name, check_lone_tile(path, use_triangle=run.use_triangle))
    return report


def _holds(tileset: Tileset, file: Path) -> bool:
    return any(tileset.path(tile) == file for level in tileset.levels for tile in tileset.stored(level))


def _verify_folder(
    root: Path, assets: list[AssetSource], overrides: Overrides, only: StrPath | None, run: Checks
) -> Report:
    folders = find_tilesets(root) or [Tileset(root).folder]  # If there is none, `Tileset` raises the reason.
    matched = match_sources(root, folders, assets)
    others = TilesetReport(str(root))  # Findings that belong to no tileset.
    for folder, asset in matched.items():
        if folder not in folders:
            others.add(asset.subfolder, [Violation("source", f"no tileset was cooked from {asset.paths[0]}")])
    if only is not None:
        with reading(only):
            changes = parse_typed(Path(only).read_bytes(), root)
        for file, expected in changes.items():
            if os.path.exists(file) != expected:
                message = (
                    f"{only} lists it, but it is missing" if expected else "it was removed, but is there"
                )
                others.add(file.relative_to(root.absolute()).as_posix(), [Violation("availability", message)])
        touched = {folder for file in changes for folder in file.parents}
        folders = [folder for folder in folders if folder == root or folder.absolute() in touched]
        run = replace(run, only=changes)
    reports = []
    for folder in folders:
        own = run if folder == root else _named(run, folder.relative_to(root).as_posix())
        try:
            reports.append(_verify_tileset(folder, matched.get(folder), overrides, own))
        except _UnreadableError as error:
            if folder == root:
                raise
            others.add(folder.relative_to(root).as_posix(), [Violation("availability", str(error))])
            continue
        if assets and folder not in matched:
            reports[-1].notes.append("no source given is this tileset's, so its error was not measured")
    return Report([*reports, others] if others.findings else reports)


def _named(run: Checks, name: str) -> Checks:
    return replace(run, progress=lambda task, done, total: run.progress(f"{name}: {task}", done, total))


def match_sources(root: Path, folders: list[Path], assets: list[AssetSource]) -> dict[Path, AssetSource]:
    """The tileset of each asset: where a build into `root` puts it, or else the only one with its name."""
    if folders == [root] and len(assets) == 1:
        return {root: assets[0]}
    matched: dict[Path, AssetSource] = {}
    for asset in assets:
        name = Path(asset.name).name
        namesakes = [folder for folder in folders if Path(os.path.abspath(folder)).name == name]
        place = root / (asset.subfolder or asset.name)
        if place not in folders and len(namesakes) == 1:
            matched.setdefault(namesakes[0], asset)
        elif folders != [root]:
            matched[place] = asset._replace(subfolder=asset.subfolder or asset.name)
    if assets and not matched:
        raise InputError(f"{root}: is one tileset, but the sources are {len(assets)} assets; name its own")
    return matched


class _UnreadableError(InputError):
    """A layer.json that cannot be used. In a folder of tilesets, it does not stop the others."""


def _verify_tileset(
    folder: Path, asset: AssetSource | None, overrides: Overrides, run: Checks
) -> TilesetReport:
    report = TilesetReport(str(folder), ["commit"])
    if (folder / UNFINISHED).exists():
        report.add(UNFINISHED, [Violation("commit", "a build left its commit unfinished; run it again")])
        if not find_index(folder):
            return report
    if not find_index(folder) and (folder / "tiles.json").exists():
        return _verify_height_tiles(folder, asset, overrides, run, report)
    try:
        tileset = Tileset(folder)
    except InputError as error:
        raise _UnreadableError(error) from error
    if asset is None:
        check_tileset(tileset, None, run, report)
        return report
    from cook.sources.gdal import KEEP_OPEN
    from cook.verify.source import Reference, open_source

    overrides = overrides._replace(flags=(*overrides.flags, *_flags_for_datum(tileset)))
    with (
        KEEP_OPEN,
        _open_store(folder, run) as store,
        open_source(asset, overrides, tileset, run.runner, run.inputs, store) as terrain,
    ):
        reference = Reference(terrain, tileset.properties, store)
        if "site" in tileset.properties:
            reference.open_base(tileset, run.inputs)
        check_tileset(tileset, reference, run, report)
    return report


def _flags_for_datum(tileset: Tileset) -> list[tuple[str, str]]:
    """Settings with which a source has the heights that the tileset was made from, whatever its recipe says.

    A globe tileset that records no geoid is another tool's, or older than the default one. It has the
    source's own heights, as height tiles do.
    """
    is_lifted = "geoid" in tileset.properties or not tileset.tiling.is_globe
    return [
        ("tiles.tiling", tileset.tiling.name),
        ("tiles.format", "quantized-mesh" if is_lifted else "terrarium"),
    ]


def _verify_height_tiles(
    folder: Path, asset: AssetSource | None, overrides: Overrides, run: Checks, report: TilesetReport
) -> TilesetReport:
    from cook.verify.height_images import check_height_tiles, open_ground

    try:
        tiles = HeightTiles(folder)
    except InputError as error:
        raise _UnreadableError(error) from error
    with _open_store(folder, run) as store:
        ground = open_ground(asset, overrides, tiles, run, store) if asset else None
        check_height_tiles(tiles, ground, run, report)
    return report


verify_tiles = verify  # Its public name: `cook.verify` is the package of checks.
