"""An asset's bridge decks in a tiling's frame, as a tileset's index lists them."""

from typing import Any

import numpy as np

from cook.geometry import nearest_turn
from cook.surface.areas import meets
from cook.surface.terrain import Terrain
from cook.tiling import Rect


def decks_in_frame(terrain: Terrain, rect: Rect | None = None) -> list[dict[str, Any]]:
    """The `quads` and any `layer` of each deck that reaches the ground, and may meet `rect` if given."""
    found, decks = [], terrain.asset.decks
    if rect and decks:
        box = Rect(*terrain.own_box(rect.grown(rect.width / 64, rect.height / 64)))
        decks = [deck for deck in decks if box.meets(deck.box)]
    for deck in decks:
        x, y = terrain.projection.forward(deck.quads[..., 0].ravel(), deck.quads[..., 1].ravel())
        digits = 4
        if terrain.tiling.is_globe:
            middle = (rect.west + rect.east) / 2 if rect else float(nearest_turn(x[0], 0.0))
            x, digits = nearest_turn(x, middle), 9
        west = float(nearest_turn(x.min(), 0.0) if terrain.tiling.is_globe else x.min())
        if not meets(terrain.ground, Rect(west, y.min(), west + np.ptp(x), y.max())):
            continue
        corners = (
            np.column_stack([x.round(digits), y.round(digits), deck.quads[..., 2].ravel().round(4)]) + 0.0
        )
        layer = {} if deck.layer is None else {"layer": deck.layer}
        found.append({"quads": corners.reshape(-1, 4, 3).tolist(), **layer})
    return found
