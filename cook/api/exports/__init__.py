"""The kinds of file that `export` writes, one module each.

A module has `write(request) -> Exported`, and `OPTIONS`: the fields of `Request` that apply to it.
"""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from cook.pipeline import cache
from cook.recipe.discover import StrPath, as_overrides
from cook.runtime.lod import ByDistance, ByScreenError
from cook.runtime.opening import open_ground
from cook.workspace import Workspace

if TYPE_CHECKING:
    from cook.runtime.asset_ground import AssetGround
    from cook.runtime.tileset_ground import TilesetGround

Ground: TypeAlias = "AssetGround | TilesetGround"


class Exported(NamedTuple):
    files: dict[Path, bytes | Path]  # Their content, or a file in `Request.scratch` that holds it.
    facts: dict[str, Any]  # Printed by --json.
    summary: str  # Printed otherwise.


@dataclass(frozen=True)
class Request:
    """The arguments of `export`. An option that was not given is None."""

    path: Path
    output: Path
    recipe: StrPath | None
    settings: Sequence[str]
    level: int | None
    camera: Sequence[float] | None
    detail: ByDistance | ByScreenError | None
    layer: Sequence[str] | None
    size: tuple[int, int] | None
    height_range: Sequence[float] | None
    bbox: Sequence[float] | None
    mask: Sequence[str] | None
    split: int | None
    cache_dir: StrPath | None = None
    scratch: Path = field(default_factory=Path)  # A temporary folder.
    workspace: Workspace = field(default_factory=Workspace)  # Collects the files read, and warnings.

    def ground(self) -> Ground:
        """The ground of the tileset, or of the source with its recipe applied."""
        return open_ground(self.path, self.level, as_overrides(self.recipe, self.settings), self.workspace)

    def cook(self, format: str, *settings: str) -> Path:
        """Cook the source into the scratch folder, and return the tileset's folder."""
        from cook.api.build import build

        folder = self.scratch / "tiles"
        report = build(
            [self.path],
            folder,
            recipe=self.recipe,
            settings=[*self.settings, *settings],
            format=format,
            cache_dir=self.cache_dir,
        )
        if self.cache_dir:  # No later build will have this output, so the cache need not keep its records.
            cache_dir = Path(os.path.abspath(self.cache_dir))
            shutil.rmtree(cache.private_folder(folder, cache_dir), ignore_errors=True)
            cache.check_later(cache.store_folder(folder, cache_dir))
            cache.prune(folder, cache_dir)
        report.raise_errors()
        self.workspace.inputs.files |= report.inputs.files
        self.workspace.warnings.extend(report.assets[0].warnings)
        return folder
