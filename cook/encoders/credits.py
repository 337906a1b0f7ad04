"""What every format's index says of a tileset: its name, whose it is, and where to look."""

from html import escape
from typing import NamedTuple

from cook.editing.asset import Asset


class Credits(NamedTuple):
    name: str
    description: str  # Plain text.
    attribution: str  # HTML, as clients show it. The recipe's text is escaped.

    @classmethod
    def of(cls, asset: Asset) -> "Credits":
        tiles = asset.recipe.tiles
        html = escape(tiles.attribution or tiles.attribution_url or "")
        if tiles.attribution_url:
            html = f'<a href="{escape(tiles.attribution_url)}" target="_blank" rel="noopener">{html}</a>'
        return cls(tiles.name or asset.name, tiles.description or "", html)


def version_query(asset: Asset, version: str) -> str:
    """What follows a tile's path in its URL: the content version, if `tiles.versioned_urls` asks for it."""
    return f"?v={version}" if asset.recipe.tiles.versioned_urls else ""
