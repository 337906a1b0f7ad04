"""What an asset holds once its steps are prepared. It is all that a world knows of its members."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from cook.editing.decks import Deck
from cook.editing.paint.painted import Paint
from cook.editing.paint.paving import Pavings
from cook.editing.placement import MemberPlacement
from cook.editing.roads.beds import Beds
from cook.editing.shapes import Breakline, Zone
from cook.editing.step import Step
from cook.editing.water.mask import Water
from cook.sources.datum import Vertical
from cook.sources.mosaic import MosaicLayer
from formats.terrain_json import Document


@dataclass(frozen=True, eq=False)
class AssetContents:
    """Geometry is 2D, in the asset's own coordinates."""

    name: str
    crs: str | None  # None for a game terrain, whose coordinates are x, z.
    datum: str
    document: Document | None  # The terrain.json, if that is the only source, with the chunks that steps add.
    layers: list[MosaicLayer]  # Highest priority first. Each grid is an `EditedGrid`.
    steps: list[Step]
    breaklines: list[Breakline]
    holes: Any  # Polygons or None. The samples in them keep their heights.
    clip: Any  # Polygons or None.
    zones: list[Zone]
    beds: Beds | None
    water: Water | None
    paint: Paint | None  # None for a terrain with no [[layers]].
    pavings: Pavings
    decks: list[Deck]
    vertical: Vertical  # What the heights that the steps work on are measured from.


class PlacedMember(NamedTuple):
    """An asset that is a source, once for each time that it is placed."""

    asset: AssetContents
    placement: MemberPlacement
