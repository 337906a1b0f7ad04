"""Opens an asset: loads its recipe, opens its sources and prepares its steps."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import shapely

from cook.arrays import Floats
from cook.editing.applying import apply_steps, describe_miss, new_context
from cook.editing.contents import AssetContents
from cook.editing.datum import SeaLevel
from cook.editing.decks import find_decks
from cook.editing.members import (
    member_beds,
    member_decks,
    member_pavings,
    member_shapes,
    note_cliffs,
    place_members,
)
from cook.editing.overlay import only_grid
from cook.editing.paint.paving import find_pavings
from cook.editing.roads.beds import Beds
from cook.editing.schema import Recipe
from cook.editing.shapes import Breakline, Zone
from cook.editing.tool import EditContext
from cook.editing.water.mask import SHORE, Water
from cook.errors import InputError
from cook.recipe.discover import AssetSource, Overrides
from cook.recipe.errors import RecipeErrors
from cook.recipe.load import load_recipe
from cook.remote import is_url
from cook.sources.crs import WGS84, system_of, unpinned
from cook.sources.datum import Datum, Vertical
from cook.sources.frames import true_to_scale
from cook.sources.gdal import KEEP_OPEN
from cook.sources.grid import Grid
from cook.sources.mosaic import open_mosaic
from cook.sources.selection import find_files
from cook.workspace import Workspace

MAX_DEPTH = 16  # Of assets that are sources of assets.


@dataclass(frozen=True, eq=False)
class Asset(AssetContents):
    """Picklable, and safe to share among threads."""

    recipe: Recipe
    # Meshes on the globe need ellipsoidal heights, so for them a geoid is added...
    lift: SeaLevel | None = None  # ...to `layers`, `beds` and `decks`,
    base_datum: SeaLevel | None = None  # ...and to `tiles.base_height`, by longitude and latitude.

    @property
    def has_drawn_breaklines(self) -> bool:
        """Whether a recipe gave any. Those of a coast come from the samples."""
        return any(not line.label.endswith(SHORE) for line in self.breaklines)


def open_asset(
    source: AssetSource, overrides: Overrides, workspace: Workspace, *, for_tiles: bool = True
) -> Asset:
    """Read an asset's recipe and sources, and prepare what its steps need. All errors are raised at once.

    `for_tiles` gives it ellipsoidal heights if its recipe makes meshes for the globe.
    """
    with KEEP_OPEN:
        return _open(source, overrides, workspace, (), for_tiles)


def open_context(
    source: AssetSource,
    overrides: Overrides,
    workspace: Workspace,
    users: tuple[Path, ...] = (),
    for_tiles: bool = False,
) -> tuple[Recipe, EditContext, RecipeErrors]:
    """Return an asset's recipe, its edit context before any step, and the errors, not yet raised.

    `users` is the chain of assets that have this one as a source, outermost first.
    """
    users = _with_user(users, source.paths[0])

    members: dict[str, Asset] = {}

    def open_other(other: Path, *, is_source: bool = False) -> Grid:
        asset = members.get(str(other)) or _open(
            AssetSource(other.stem, (other,)), Overrides(), workspace, users, for_tiles=False
        )
        if is_source:
            members[str(other)] = asset
        if not is_source and (asset.holes or asset.clip or asset.has_drawn_breaklines or asset.beds):
            workspace.warn(
                f"{other}: gives only its heights to {source.name}; "
                "repeat its holes, clip, breaklines and corridors in the recipe that names it"
            )
        elif asset.clip:
            workspace.warn(f"{other}: its tiles.clip does not apply within {source.name}; clip that instead")
        return only_grid([layer.grid for layer in asset.layers], other)

    def open_member(other: Path) -> tuple[Grid, Vertical, dict[str, Any]]:
        grid, asset = open_other(other, is_source=True), members[str(other)]
        properties = asset.document.properties if asset.document else {}
        return grid, asset.vertical, properties.get("transform") or {}

    recipe, errors = find_recipe(source, overrides, workspace)
    if not recipe.has_shapes:  # Opening the sources is slow, and would find no more recipe errors.
        errors.raise_any()
    if any(is_url(name) for group in recipe.source for name in group.files):
        from cook.recipe.addresses import with_copies

        recipe = recipe.model_copy(update={"source": with_copies(recipe.source, workspace.inputs)})
    try:
        mosaic = open_mosaic(
            recipe.source, workspace, open_member, _output_datum(recipe) if for_tiles else None
        )
    except InputError as error:
        _raise_source_error(error, recipe, workspace, errors)
    context = replace(
        new_context(mosaic, workspace, open_other),
        members=members,
        datum=recipe.datum,
        layers=recipe.layers,
        find_sea=recipe.water.sea if recipe.water else None,
        flattens_sea=bool(recipe.water and recipe.water.flatten),
    )
    context.placed = place_members(context)
    context.member_beds = member_beds(context.placed)
    if len(recipe.source) > 1 or len(members) > 1:
        note_cliffs(context, recipe.mesh.max_error)
    return recipe, context, errors


def _open(
    source: AssetSource, overrides: Overrides, workspace: Workspace, users: tuple[Path, ...], for_tiles: bool
) -> Asset:
    recipe, context, errors = open_context(source, overrides, workspace, users, for_tiles)
    context = apply_steps(context, recipe.steps, errors)
    mosaic, inherited = context.mosaic, member_shapes(context.placed)
    if inherited.holes and _is_for_globe(recipe, mosaic.crs):
        workspace.warn(f"{source.name}: the globe can have no holes, so those of its sources are filled")
        inherited.holes.clear()
    holes = context.holes + inherited.holes
    beds = Beds.of(context.all_steps, context.ground, recipe.tiles.tile_cells)
    water = _water(recipe, context, beds, errors)
    pavings = find_pavings(context.paint, member_pavings(context))
    frame = None if users else _local_frame(recipe, context)
    breaklines = _breaklines(recipe, context, errors) + inherited.breaklines
    if water:
        breaklines += water.shores
    asset = Asset(
        name=source.name.rpartition("/")[2],
        crs=mosaic.crs,
        datum=mosaic.datum if users else mosaic.report_datums(frame, workspace),
        document=mosaic.document,
        recipe=recipe,
        layers=[
            replace(layer, grid=grid) for layer, grid in zip(mosaic.layers, context.ground.grids, strict=True)
        ],
        steps=context.steps,
        breaklines=breaklines,
        holes=shapely.union_all(holes) if holes else None,
        clip=_clip(recipe, context, errors),
        zones=context.zones + _zones(recipe, context, errors) + inherited.zones,
        beds=beds,
        water=water,
        paint=context.paint,
        vertical=mosaic.vertical,
        pavings=pavings,
        decks=find_decks(beds, pavings.areas, member_decks(context)),
    )
    errors.raise_any()
    return _on_the_ellipsoid(asset, context) if for_tiles and _output_datum(recipe) == "ellipsoid" else asset


def _output_datum(recipe: Recipe) -> Datum | None:
    """What the tiles of a DEM must measure heights from; None if they keep those of its sources."""
    if recipe.tiles.is_raster:
        return "sea-level"
    return "ellipsoid" if recipe.tiles.tiling_for(WGS84) == "globe" else None


def _on_the_ellipsoid(asset: Asset, context: EditContext) -> Asset:
    """Add the geoid last, so that the steps give the same ground for every output."""
    geoid, is_ellipsoidal, _ = asset.vertical
    if geoid is None:
        return asset
    if context.datum == "sea-level":
        asset = replace(asset, base_datum=SeaLevel(geoid, WGS84))
    if is_ellipsoidal:
        return asset
    lift, grids = SeaLevel(geoid, asset.crs), context.ground.grids
    return replace(
        asset,
        lift=lift,
        layers=[
            replace(layer, grid=grid.lifted(geoid)) for layer, grid in zip(asset.layers, grids, strict=True)
        ],
        beds=asset.beds and asset.beds.lifted(lift),
        water=asset.water and replace(asset.water, lift=lift),
        decks=[deck._replace(quads=_lifted(deck.quads, lift)) for deck in asset.decks],
    )


def _lifted(points: Floats, lift: SeaLevel) -> Floats:
    x, y, heights = np.moveaxis(points, -1, 0)
    return np.stack([x, y, heights + lift.at(x, y)], axis=-1)


def _is_for_globe(recipe: Recipe, crs: str | None) -> bool:
    return recipe.tiles.is_raster or recipe.tiles.tiling_for(crs) == "globe"


def _local_frame(recipe: Recipe, context: EditContext) -> str | None:
    """The CRS of a DEM's local tiling; None for any other tiling."""
    own = context.mosaic.crs
    if own is None or _is_for_globe(recipe, own):
        return None
    frame = recipe.tiles.crs or true_to_scale(own, context.ground.grids)
    if not recipe.tiles.crs and frame != unpinned(own):
        context.workspace.note(
            f"{system_of(own).name} is not true to scale here, so the flat frame is {frame}; "
            "`tiles.crs` chooses another"
        )
    return frame


def _raise_source_error(
    error: InputError, recipe: Recipe, workspace: Workspace, errors: RecipeErrors
) -> NoReturn:
    """Raise `error` together with the recipe's errors. A pattern with no match is reported at its line."""
    known = len(errors)
    for index, group in enumerate(recipe.source):
        with errors.at("source", index, "files"):
            find_files(group, workspace.inputs)
    if len(errors) == known:
        if not errors:
            raise error
        errors.add(("source",), str(error))
    raise errors.error() from error


def _with_user(users: tuple[Path, ...], path: Path) -> tuple[Path, ...]:
    real = Path(os.path.realpath(path))
    if real in users:
        chain = " -> ".join(map(str, (*users[users.index(real) :], real)))
        raise InputError(f"assets are made from one another in a cycle: {chain}")
    if len(users) >= MAX_DEPTH:
        raise InputError(f"{path}: assets are made from one another deeper than the limit of {MAX_DEPTH}")
    return (*users, real)


def find_recipe(
    source: AssetSource, overrides: Overrides, workspace: Workspace
) -> tuple[Recipe, RecipeErrors]:
    path, inputs = source.paths[0], workspace.inputs
    if path.is_dir():
        readme = _entry(path, "README.md", workspace)
        heights = _entry(path, "terrain.json", workspace)
        own = _entry(path, "recipe.toml", workspace)
        if readme is None:
            workspace.warn(
                f"{path}: has no README.md; say in one what the terrain is and where it comes from"
            )
        recipe, errors = load_recipe(Recipe, own, overrides, inputs, [heights] if heights else [])
        lack = "has no terrain.json, and no recipe.toml with a [[source]]"
    elif path.suffix.lower() == ".toml":
        recipe, errors = load_recipe(Recipe, path, overrides, inputs)
        lack = "has no [[source]]; add one, or give this recipe with --recipe"
    else:
        return load_recipe(Recipe, None, overrides, inputs, source.paths, named=True)
    if not recipe.source:
        errors.raise_any()
        raise InputError(f"{path}: {lack}")
    return recipe, errors


def _entry(folder: Path, name: str, workspace: Workspace) -> Path | None:
    """Return the file called `name`, in any letter case, in an asset's folder; None if there is none."""
    if workspace.inputs.exists(folder / name):
        return folder / name
    pattern = "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in name)
    return next((folder / match.name for match in workspace.inputs.glob(folder, pattern)), None)


def _breaklines(recipe: Recipe, context: EditContext, errors: RecipeErrors) -> list[Breakline]:
    found: list[Breakline] = []
    for index, entry in enumerate(recipe.breaklines):
        with errors.at("breaklines", index):
            lines = list(entry.lines(f"[[breaklines]] {index + 1}", context.space, context.workspace.inputs))
            _warn_of_miss([line.geometry for line in lines], ("breaklines", index), context, errors)
            found += lines
    return found


def _zones(recipe: Recipe, context: EditContext, errors: RecipeErrors) -> list[Zone]:
    found = []
    for index, entry in enumerate(recipe.refine):
        with errors.at("refine", index):
            found.append(entry.zone(context.box, context.space, context.workspace.inputs))
            _warn_of_miss([found[-1].geometry], ("refine", index), context, errors)
    return [zone for zone in found if not zone.geometry.is_empty]


def _clip(recipe: Recipe, context: EditContext, errors: RecipeErrors) -> Any:
    with errors.at("tiles", "clip"):
        clip = recipe.tiles.clip and recipe.tiles.clip.outline(context.space, context.workspace.inputs)
        if clip and not clip.intersects(shapely.box(*context.box)):
            raise InputError(describe_miss(context.box))
        return clip
    return None


def _water(recipe: Recipe, context: EditContext, beds: Beds | None, errors: RecipeErrors) -> Water | None:
    beds = beds if beds and beds.has_water else None
    members = tuple((placed, asset.water) for asset, placed in context.placed if asset.water)
    if recipe.water:
        with errors.at("water"):
            return replace(recipe.water.locate(context, beds), members=members)
    return Water(context.ground, beds, members=members) if beds or members else None


def _warn_of_miss(
    geometries: list[Any], keys: tuple[str, int], context: EditContext, errors: RecipeErrors
) -> None:
    if all(geometry.is_empty for geometry in geometries):
        context.workspace.warn(f"{errors.where(keys)}: has no length or area, so it does nothing")
    elif not shapely.intersects(shapely.box(*context.box), geometries).any():
        context.workspace.warn(f"{errors.where(keys)}: {describe_miss(context.box)}")
