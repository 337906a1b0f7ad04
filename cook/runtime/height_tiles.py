"""Reading a folder of Terrarium or Terrain-RGB tiles that `cook` wrote."""

from pathlib import Path

from cook.arrays import Floats
from cook.errors import reading
from cook.tiling import TileId, xyz
from formats import manifest, raster_dem


class HeightTiles:
    """`rows` has the manifest's row of each tile, whose y counts from the north."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with reading(path := folder / "tiles.json"):
            self.index = raster_dem.decode_index(path.read_bytes())
        with reading(path := folder / "manifest.parquet"):
            self.rows = {TileId(*row[:3]): row for row in manifest.decode(path.read_bytes())}

    def path(self, tile: TileId) -> Path:
        return self.folder / f"{tile}{self.index.suffix}"

    def read(self, tile: TileId) -> Floats:
        """A tile's heights in metres above sea level, north row first."""
        encoding = raster_dem.ENCODINGS[self.index.encoding]
        with reading(path := self.path(tile)):
            return raster_dem.decode_image(path.read_bytes(), encoding, xyz.PIXELS)
