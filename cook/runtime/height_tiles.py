"""Reading Terrarium or Terrain-RGB tiles that `cook` wrote, in a folder or a PMTiles archive."""

import mmap
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cook.arrays import Floats
from cook.errors import reading
from cook.files import MANIFEST
from cook.tiling import TileId, xyz
from formats import manifest, raster_dem
from formats.errors import FormatError


class HeightTiles:
    """`rows` has the manifest's row of each tile, whose y counts from the north."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with reading(path := folder / "tiles.json"):
            self.index = raster_dem.decode_index(path.read_bytes())
        with reading(path := folder / MANIFEST):
            self.rows = {TileId(*row[:3]): row for row in manifest.decode(path.read_bytes())}

    def path(self, tile: TileId) -> Path:
        return self.folder / f"{tile}{self.index.suffix}"

    def read(self, tile: TileId) -> Floats:
        """A tile's heights in metres above sea level, north row first."""
        encoding = raster_dem.ENCODINGS[self.index.encoding]
        with reading(path := self.path(tile)):
            return raster_dem.decode_image(path.read_bytes(), encoding, xyz.PIXELS)


class Archive(NamedTuple):
    """A PMTiles archive. `fields` are those of its TileJSON, less the template."""

    fields: dict[str, Any]
    suffix: str
    tiles: Iterator[tuple[TileId, bytes]]


def is_pmtiles(path: Path) -> bool:
    return path.suffix.lower() == ".pmtiles" and path.is_file()


@contextmanager
def open_pmtiles(path: Path) -> Iterator[Archive]:
    from pmtiles.reader import Reader, all_tiles

    with reading(path), path.open("rb") as file:
        if file.read(8) != b"PMTiles\3":
            raise FormatError("is not a PMTiles archive of version 3")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:

            def get_bytes(offset: int, length: int) -> bytes:
                if offset + length > len(data):
                    raise FormatError(
                        f"is cut short: it has {len(data):,} bytes, and names byte {offset + length:,}"
                    )
                return data[offset : offset + length]

            try:
                header, fields = Reader(get_bytes).header(), Reader(get_bytes).metadata()
                if "encoding" not in fields:
                    raise FormatError("names no `encoding`, so it holds no height tiles that cook wrote")
                fields["bounds"] = [
                    header[f"{end}_{axis}_e7"] / 1e7 for end in ("min", "max") for axis in ("lon", "lat")
                ]
                fields["center"] = [
                    header["center_lon_e7"] / 1e7,
                    header["center_lat_e7"] / 1e7,
                    header["center_zoom"],
                ]
                fields["maxzoom"] = header["max_zoom"]
                tiles = ((TileId(*tile), image) for tile, image in all_tiles(get_bytes))
                yield Archive(fields, "." + header["tile_type"].name.lower(), tiles)
            except FormatError:
                raise
            except (ValueError, EOFError, OverflowError, RecursionError, zlib.error) as error:
                raise FormatError(f"is a damaged PMTiles archive: {error}") from error
