"""A folder of tilesets, one for each asset."""

import os
from contextlib import nullcontext, suppress
from pathlib import Path

from cook.errors import OutputError
from cook.files import relative_path
from cook.pipeline.cache import private_folder
from cook.pipeline.options import BuildOptions
from cook.pipeline.ownership import is_tileset_of_ours, locked, refuse_foreign_files, refuse_links
from cook.pipeline.state import read_json, write_json
from cook.pipeline.tileset import TilesetBuild
from cook.recipe.discover import AssetSource
from formats.change_list import Changes


class FolderBuild:
    """It remembers where each tileset came from, so as to remove those whose assets have gone."""

    def __init__(self, output: Path, options: BuildOptions) -> None:
        self._output, self._options = output, options
        self._root = Path(os.path.abspath(output))
        self._index = private_folder(self._root, options.cache_dir) / "assets.json"
        self._sources: dict[str, str] = {}  # Subfolder: the path from the output to its asset.
        self.removals: Changes = {}  # Those not yet written to a `--changes` file.

    def build(self, assets: list[AssetSource], searched: list[Path]) -> list[TilesetBuild]:
        """`searched` are the folders that the assets were found in."""
        options, root = self._options, self._root
        with nullcontext() if options.dry_run else locked(root, self._index.parent):
            record = read_json(self._index)
            self._sources, self.removals = record.get("sources", {}), record.get("removals", {})
            self._check_ownership(assets)
            tilesets = [TilesetBuild(asset.name, self._output / asset.subfolder, options) for asset in assets]
            for asset, tileset in zip(assets, tilesets, strict=True):
                tileset.build(asset)
            if options.dry_run:
                return tilesets
            present = {asset.subfolder: relative_path(asset.paths[0], root) for asset in assets}
            if not any(
                tileset.report.error or (options.strict and tileset.report.warnings) for tileset in tilesets
            ):
                for name in self._sources.keys() - present.keys():
                    if any(map(Path(os.path.abspath(root / self._sources[name])).is_relative_to, searched)):
                        self._remove(name)
            self._sources = {
                name: way for name, way in (self._sources | present).items() if (root / name).is_dir()
            }
            if self._sources != record.get("sources", {}):
                self._save()
        return tilesets

    def forget_changes(self) -> None:
        """Call this once `removals` has been written to a `--changes` file."""
        if self.removals:
            with locked(self._root, self._index.parent):
                self._sources, self.removals = read_json(self._index).get("sources", {}), {}
                self._save()

    def _check_ownership(self, assets: list[AssetSource]) -> None:
        root = self._root
        if is_tileset_of_ours(root):
            raise OutputError(
                f"{self._output}: is one tileset, but the sources are several assets; choose another -o"
            )
        if not (self._sources or any(is_tileset_of_ours(root / asset.subfolder) for asset in assets)):
            refuse_foreign_files(root, self._options.own_files, among_tilesets=True)
        refuse_links(
            root, (f"{name}/layer.json" for name in (*self._sources, *(each.subfolder for each in assets)))
        )

    def _remove(self, name: str) -> None:
        def remember(changes: Changes) -> None:
            if self._options.lists_changes:
                self.removals |= {f"{name}/{file}": "D" for file in changes}
                self._save()

        TilesetBuild(name, self._output / name, self._options).remove(remember)
        del self._sources[name]
        self._save()
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):
                (self._root / parent).rmdir()

    def _save(self) -> None:
        write_json(self._index, {"sources": self._sources, "removals": self.removals})
