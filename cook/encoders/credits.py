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


def as_copyright(credit: str) -> str:
    """Plain text for a glTF's `asset.copyright`. Clients take that as HTML, but split it at each `;`.

    So escapes such as `&lt;` would not survive, and angle brackets become look-alikes.
    """
    return credit.replace("<", "‹").replace(">", "›")


def version_query(asset: Asset, version: str) -> str:
    """What follows a tile's path in its URL: the content version, if `tiles.versioned_urls` asks for it."""
    return f"?v={version}" if asset.recipe.tiles.versioned_urls else ""
