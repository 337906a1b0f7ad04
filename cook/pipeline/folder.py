"""A folder of tilesets, one for each asset."""

import os
from contextlib import nullcontext, suppress
from pathlib import Path

from cook.errors import OutputError
from cook.pipeline.claim import hold, is_tileset_of_ours, refuse_links, refuse_strangers
from cook.pipeline.order import Order
from cook.pipeline.publish import Changes
from cook.pipeline.state import cache_folder, read_record, write_record
from cook.pipeline.target import Target
from cook.recipe.discover import AssetSource


class Folder:
    """It remembers where each tileset came from, so as to remove those whose assets have gone."""

    def __init__(self, output: Path, order: Order) -> None:
        self._output, self._order = output, order
        self._root = Path(os.path.abspath(output))
        self._index = cache_folder(self._root, order.cache_dir) / "assets.json"
        self._sources: dict[str, str] = {}  # Subfolder: the way from the output to its asset.
        self.removals: Changes = {}  # That no `--changes` file has yet.

    def build(self, assets: list[AssetSource], searched: list[Path]) -> list[Target]:
        """`searched` are the folders that the assets were found in."""
        order, root = self._order, self._root
        with nullcontext() if order.dry_run else hold(root, self._index.parent):
            record = read_record(self._index)
            self._sources, self.removals = record.get("sources", {}), record.get("removals", {})
            self._claim(assets)
            targets = [Target(asset.name, self._output / asset.subfolder, order) for asset in assets]
            for asset, target in zip(assets, targets, strict=True):
                target.build(asset)
            if order.dry_run:
                return targets
            present = {asset.subfolder: os.path.relpath(asset.paths[0], root) for asset in assets}
            if not any(
                target.report.error or (order.strict and target.report.warnings) for target in targets
            ):
                for name in self._sources.keys() - present.keys():
                    if any(map(Path(os.path.abspath(root / self._sources[name])).is_relative_to, searched)):
                        self._remove(name)
            self._sources = {
                name: way for name, way in (self._sources | present).items() if (root / name).is_dir()
            }
            if self._sources != record.get("sources", {}):
                self._save()
        return targets

    def forget_changes(self) -> None:
        """They have been written to a list."""
        if self.removals:
            with hold(self._root, self._index.parent):
                self._sources, self.removals = read_record(self._index).get("sources", {}), {}
                self._save()

    def _claim(self, assets: list[AssetSource]) -> None:
        root = self._root
        if is_tileset_of_ours(root):
            raise OutputError(
                f"{self._output}: is one tileset, but the sources are several assets; choose another -o"
            )
        if not (self._sources or any(is_tileset_of_ours(root / asset.subfolder) for asset in assets)):
            refuse_strangers(root, self._order.own_files, among_tilesets=True)
        refuse_links(
            root, (f"{name}/layer.json" for name in (*self._sources, *(each.subfolder for each in assets)))
        )

    def _remove(self, name: str) -> None:
        def remember(changes: Changes) -> None:
            if self._order.lists_changes:
                self.removals |= {f"{name}/{file}": "D" for file in changes}
                self._save()

        Target(name, self._output / name, self._order).remove(remember)
        del self._sources[name]
        self._save()
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):
                (self._root / parent).rmdir()

    def _save(self) -> None:
        write_record(self._index, {"sources": self._sources, "removals": self.removals})
