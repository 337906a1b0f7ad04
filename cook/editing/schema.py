"""The tables of a recipe."""

import glob
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cook.editing.outlines import Breaklines, Clip, Refine
from cook.editing.paint.layers import MAX_LAYERS, PaintLayer
from cook.editing.tool import AnyTool
from cook.editing.water_settings import WaterSettings
from cook.recipe.values import (
    Crs,
    File,
    Finite,
    Flag,
    Length,
    Pair,
    Table,
    WrongKey,
    existing_file,
    existing_path,
    folder_of,
    integer,
    local_name,
)
from cook.remote import is_url
from cook.sources.geoid import find_geoid
from cook.sources.limits import MAX_HEIGHT
from cook.sources.settings import SourceGroup

MAX_ENTRIES = 100_000  # Of steps, and of each other list of tables.


class MeshSettings(Table):
    """How closely the triangles follow the ground."""

    max_error: Length | None = Field(
        None, description="The finest level's bound, in metres. Default: a tenth of the sample spacing."
    )
    effort: Literal["fast", "balanced", "best"] = Field(
        "balanced", description="More effort gives fewer triangles within the same bound."
    )
    detail: Annotated[Finite, Field(ge=1e-3, le=1e6)] = Field(
        2, description="On the globe: how many times finer than clients assume the coarse levels are."
    )


def _file_for_name(value: object) -> object:
    return {"file": value} if isinstance(value, str) else value


def _power_of_two(size: int) -> int:
    if size.bit_count() != 1:
        raise ValueError(f"expected a power of two, such as {1 << size.bit_length()}")
    return size


def _web_address(url: str) -> str:
    if not re.fullmatch(r"(?i)https?://\S+", url):
        raise ValueError("expected an address that starts with https:// or http://, with no spaces")
    return url


def _base(name: object) -> object:
    """An address or "none" as it is, and anything else as an existing path."""
    if name is None or name == "none" or (isinstance(name, str) and is_url(name) and "://" in name):
        return name
    return existing_path(name)


def _folder_url(url: str) -> str:
    if not re.fullmatch(r"(?i)(https?://|(?![a-z][a-z0-9+]*:))[^\s\\]+", url):
        raise ValueError('expected a web address such as "https://example.com/world/" or "../world/"')
    return re.sub(r"(?<![^/])layer\.json(?=$|\?)", "", url)


def _geographic_box(box: tuple[float, ...]) -> tuple[float, ...]:
    if not (-180 <= box[0] < box[2] <= 180 and -90 <= box[1] < box[3] <= 90):
        raise ValueError(
            "expected [west, south, east, north] in degrees, with west below east and south below north"
        )
    return box


_Text = Annotated[str, Field(strict=True, max_length=1000)]


class TileSettings(Table):
    """How the terrain is cut into tiles, and what they carry."""

    format: Literal["quantized-mesh", "3d-tiles", "terrarium", "terrain-rgb"] = Field(
        "quantized-mesh", description="What kind of tiles to write."
    )
    tiling: Literal["local", "globe"] | None = Field(
        None, description="Default: globe if the terrain is georeferenced or anchored, else local."
    )
    anchor: (
        tuple[Annotated[Finite, Field(ge=-180, le=180)], Annotated[Finite, Field(ge=-90, le=90)]] | None
    ) = Field(None, description="[longitude, latitude] of a game terrain's centre; puts it on the globe.")
    tile_cells: Annotated[int, *integer(2, 4096)] | None = Field(
        None,
        description="The most source cells across a finest tile. Default: 128, or fewer on a small terrain.",
    )
    max_level: Annotated[int, *integer(0, 30)] | None = Field(None, description="The deepest level to write.")
    crs: Crs | None = Field(
        None,
        description="The projected CRS of a DEM's local tiling. "
        "Default: its own if that is true to scale within 1%, else one that is, such as its UTM zone.",
    )
    origin: Pair | None = Field(None, description="[easting, northing] of the zero of a DEM's local tiling.")
    base_height: Annotated[Finite, Field(ge=-MAX_HEIGHT, le=MAX_HEIGHT)] = Field(
        0, description="On the globe: the height that the ground slopes to outside the data."
    )
    base: Annotated[str | Path | None, BeforeValidator(_base, str | None)] = Field(
        None,
        description="On the globe: the folder or address of a quantized-mesh tileset to set this one into. "
        'For 3D Tiles, "none" leaves no ground outside the data.',
    )
    parent_url: Annotated[_Text, AfterValidator(_folder_url)] | None = Field(
        None, description="Where clients find `base`, so that only the tiles that differ from it are written."
    )
    clip: Annotated[Clip | None, BeforeValidator(_file_for_name, File | Clip)] = Field(
        None, description="Cook only this part: a table, or the name of a file of polygons."
    )
    splat_size: Annotated[int, *integer(2, 4097)] | None = Field(
        None,
        description="The fewest pixels across a splat image. Default: one a sample on the finest level.",
    )
    gzip: Flag = Field(
        False, description="Compress the tiles; the server must then send Content-Encoding: gzip."
    )
    compression: Literal["none", "meshopt"] = Field(
        "none", description="In 3D Tiles: meshopt makes the meshes a quarter of the size, and loses nothing."
    )
    normals: Flag = Field(True, description="Store a normal for each vertex.")
    materials: Flag | None = Field(
        None,
        description="Store a material for each vertex, and add vertices along the borders of paint. "
        "Default: in local quantized-mesh tiles only.",
    )
    water: Flag = Field(True, description="In 3D Tiles and .glb files: draw lakes, rivers and the sea.")
    texture_size: Annotated[int, *integer(16, 2048), AfterValidator(_power_of_two)] = Field(
        256, description="In 3D Tiles: the pixels across each tile's baked colour image, a power of two."
    )
    image: Literal["webp", "png"] = Field(
        "webp", description="The file type of terrarium and terrain-rgb tiles."
    )
    name: _Text | None = Field(None, description="The tileset's title. Default: the asset's name.")
    description: _Text | None = Field(None, description="A sentence about the tileset, for its index.")
    attribution: _Text | None = Field(None, description="The credit that clients show. It is text, not HTML.")
    attribution_url: Annotated[_Text, AfterValidator(_web_address)] | None = Field(
        None, description="The page that the credit links to."
    )
    extent: Annotated[tuple[Finite, Finite, Finite, Finite], AfterValidator(_geographic_box)] | None = Field(
        None,
        description="On the globe: [west, south, east, north] for clients to zoom to. Default: all the data.",
    )
    versioned_urls: Flag = Field(
        False, description="Put the content version in tile URLs, so that no cache serves a stale tile."
    )

    @model_validator(mode="after")
    def _parent_needs_a_base(self) -> "TileSettings":
        if self.parent_url is not None and self.base is None:
            raise WrongKey("parent_url", "needs `base`, the folder or address of those tiles, to meet them")
        return self

    @property
    def has_base_tileset(self) -> bool:
        return self.base not in (None, "none")

    @property
    def is_raster(self) -> bool:
        """Whether the tiles are height images, which are above sea level, rather than meshes."""
        return self.format in ("terrarium", "terrain-rgb")

    def tiling_for(self, crs: str | None) -> str:
        """The tiling of meshes of an asset in `crs`: the one that is set, or else the default."""
        is_placed = (crs or self.anchor) and self.crs is None and self.origin is None
        return self.tiling or ("globe" if is_placed else "local")


def _with_absolute_paths(group: Any) -> Any:
    """Make a source group's paths absolute. The name of an existing file is never treated as a pattern."""
    if not isinstance(group, dict):
        return group
    group, key = dict(group), "files"
    try:
        if isinstance(files := group.get(key), str | list):
            group[key] = [_pattern(name) for name in ([files] if isinstance(files, str) else files)]
        key = "geoid"
        if group.get(key, "none") != "none":
            group[key] = _geoid(group[key])
    except ValueError as error:
        raise WrongKey(key, str(error)) from None
    return group


def _geoid(name: object) -> Path:
    """A file beside the recipe, or else a geoid that is known by name."""
    if isinstance(name, str) and "/" not in local_name(name) and not os.path.isfile(folder_of(name) / name):
        return find_geoid(name)
    return existing_file(name)


def _pattern(name: object) -> object:
    if isinstance(name, Path):
        return glob.escape(str(name))
    if not isinstance(name, str) or (is_url(name) and "://" in name):
        return name
    folder, name = folder_of(name), local_name(name)
    pattern = glob.escape(name) if os.path.exists(folder / name) else name
    return os.path.join(glob.escape(str(folder)), pattern)


class Recipe(Table):
    """How to cook a terrain. Every table is optional."""

    datum: Literal["ellipsoid", "sea-level"] = Field(
        "sea-level", description="On a DEM: what the recipe's own heights are measured from."
    )
    source: list[Annotated[SourceGroup, BeforeValidator(_with_absolute_paths)]] = Field(
        [],
        max_length=MAX_ENTRIES,
        description="Where the heights come from, in groups with their own settings.",
    )
    mesh: MeshSettings = Field(
        default_factory=lambda: MeshSettings.model_validate({}), description=MeshSettings.__doc__
    )
    tiles: TileSettings = Field(
        default_factory=lambda: TileSettings.model_validate({}), description=TileSettings.__doc__
    )
    layers: list[PaintLayer] = Field([], max_length=MAX_LAYERS, description=PaintLayer.__doc__)
    steps: list[AnyTool] = Field([], max_length=MAX_ENTRIES, description="Edits, applied in order.")
    breaklines: list[Breaklines] = Field([], max_length=MAX_ENTRIES, description=Breaklines.__doc__)
    refine: list[Refine] = Field([], max_length=MAX_ENTRIES, description=Refine.__doc__)
    water: WaterSettings | None = Field(None, description=WaterSettings.__doc__)

    @property
    def has_shapes(self) -> bool:
        """Whether it has entries that can be validated only once the terrain is open."""
        return any((self.steps, self.layers, self.breaklines, self.refine, self.water, self.tiles.clip))
