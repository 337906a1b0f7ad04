"""The settings of one `[[source]]` group, and how messages name them."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

NOISE_CLASSES = (7, 18)  # Of point clouds.


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _paired(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value, value]


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _no_noise(value: int) -> int:
    if value in NOISE_CLASSES:
        raise ValueError(f"class {value} is noise, which is never ground")
    return value


Number = Annotated[float, BeforeValidator(_no_boolean), Field(ge=-1e9, le=1e9)]
Length = Annotated[float, BeforeValidator(_no_boolean), Field(ge=1e-9, le=1e9)]
Count = Annotated[int, BeforeValidator(_no_boolean), Field(ge=2)]
Lengths = Annotated[tuple[Length, Length], BeforeValidator(_paired, Length | tuple[Length, Length])]
Side = Annotated[int, BeforeValidator(_no_boolean), Field(ge=2, le=16385)]
Sides = Annotated[tuple[Side, Side], BeforeValidator(_paired, Side | tuple[Side, Side])]
Values = Annotated[
    tuple[Annotated[float, BeforeValidator(_no_boolean)], ...], BeforeValidator(_listed, float | list[float])
]
PointClass = Annotated[int, BeforeValidator(_no_boolean), Field(ge=0, le=255), AfterValidator(_no_noise)]
Encoding = Literal["terrain-rgb", "terrarium", "gsi"]


class SourceGroup(BaseModel):
    """Files that are read with the same settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    files: Annotated[tuple[str, ...], BeforeValidator(_listed, str | list[str])] = Field(
        (),
        min_length=1,
        description="Rasters, surveys, members of archives or other assets; patterns may hold * and **.",
    )
    samples: Sides | None = Field(
        None, description="In place of `files`, level ground of so many samples: one number, or [x, z]."
    )
    exclude: Annotated[tuple[str, ...], BeforeValidator(_listed)] = Field(
        (), description='Patterns of files, folders or members of archives to leave out, such as "*_hs.tif".'
    )

    max_error: Length | None = Field(
        None, description="The finest level's bound where this group wins, in metres."
    )
    tile_cells: Annotated[int, Field(strict=True, ge=2, le=4096)] | None = Field(
        None, description="In place of tiles.tile_cells, where this group wins."
    )
    priority: Number = Field(
        0, description="Where sources overlap the highest priority wins, then the finest."
    )
    blend: Number = Field(
        0, ge=0, description="Metres inside its edge over which this group fades into the sources beneath."
    )

    crs: str | None = Field(None, description='The CRS of files that state none, such as "EPSG:4326".')
    offset: tuple[Number, Number] | None = Field(
        None, description="Moves the group by [x, z], or by [x, y] in its CRS."
    )
    size: Lengths | None = Field(
        None, description="Metres from a heightmap's first sample to its last: one number, or [x, z]."
    )
    spacing: Lengths | None = Field(
        None,
        description="Metres between a heightmap's samples: one number, or [x, z]. Default: 1. "
        "For a survey, the size of its grid's cells. Default: about its points' spacing.",
    )
    flip: bool = Field(False, description="A heightmap's first row is its southern edge, not its northern.")

    band: Annotated[int, BeforeValidator(_no_boolean), Field(ge=1)] | None = Field(
        None, description="The band that holds the heights, counted from 1."
    )
    variable: str | None = Field(
        None, description="The grid to read from a netCDF, HDF5 or GeoPackage file, or a table's column."
    )
    axes: Literal["yx", "xy"] | None = Field(
        None, description="The order of a netCDF-4 grid's dimensions, if both have the same coordinates."
    )
    encoding: Encoding | None = Field(None, description="How a colour image packs its heights.")
    nodata: Values | None = Field(
        None, description="The stored values that mean no data, in place of the file's own; [] for none."
    )

    width: Count | None = Field(None, description="Samples in a row of a RAW file. Default: it is square.")
    depth: Count | None = Field(None, description="Rows in a RAW file.")
    sample_type: Literal["uint8", "uint16", "int16", "uint32", "int32", "float32", "float64"] | None = Field(
        None, description="Of a RAW file, or a BIL with no PIXELTYPE. Default: by the suffix or the values."
    )
    byte_order: Literal["little", "big"] | None = Field(
        None, description="The byte order of a RAW file. Default: little."
    )

    classes: Annotated[tuple[PointClass, ...], BeforeValidator(_listed, int | list[int])] | None = Field(
        None,
        min_length=1,
        description="The classes of a point cloud to use. Default: [2, 9], ground and water.",
    )
    surface: str | None = Field(None, description="The name of the surface to read from a LandXML file.")
    file_layer: str | None = Field(None, description="The layer to read from a GeoPackage, KML or DXF file.")
    where: str | None = Field(
        None, description="An SQL condition that chooses among a vector file's features."
    )
    height_property: str | None = Field(
        None, description="The property that holds a feature's height. Default: its geometry has heights."
    )
    contour_interval: Annotated[Number, Field(ge=0)] | None = Field(
        None, description="Metres between contours, for rounding summits; 0 for none. Default: it is found."
    )
    max_edge: Length | None = Field(
        None,
        description="Metres: the longest side of a survey's outline. Default: 8 cells; more with lines.",
    )
    max_gap: Length | None = Field(
        None, description="Metres: the widest gap in a survey that is bridged. Default: 100, or 4 `max_edge`."
    )

    height_range: tuple[Number, Number] | None = Field(
        None, description="The heights of a stored 0 and of the type's maximum (1 for floats)."
    )
    units: Literal["m", "dm", "cm", "mm", "ft", "us-ft"] | None = Field(
        None, description="The unit of the heights. Default: the one the file states, else metres."
    )
    height_scale: Number | None = Field(None, description="Multiplies every height.")
    height_offset: Number = Field(0, description="Metres added to every height, after `height_scale`.")
    geoid: Literal["none"] | Path | None = Field(
        None,
        description='Makes the heights ellipsoidal with "egm96", a grid of PROJ or a raster; "none" says '
        "that they are. Default: globe meshes alone add one, unless there is a `height_offset`.",
    )

    @field_validator("crs", mode="before", json_schema_input_type=int | str)
    @classmethod
    def _accept_epsg_number(cls, value: Any) -> Any:
        return f"EPSG:{value:.0f}" if type(value) in (int, float) and value % 1 == 0 else value

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> "SourceGroup":
        if bool(self.files) == bool(self.samples):
            raise ValueError(
                "give `files` or `samples`, not both"
                if self.files
                else "`files` is missing; for level ground, give `samples`"
            )
        for one, other in (("size", "spacing"), ("encoding", "height_range"), ("encoding", "band")):
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise ValueError(f"give `{one}` or `{other}`, not both")
        return self


def setting(key: str, value: str) -> str:
    """How to give a setting, in a recipe and on the command line. `value` is TOML."""
    typed = value.replace(" ", "").replace('"', "")
    argument = f"'source.{key}={typed}'" if "[" in typed else f"source.{key}={typed}"
    return f"`{key} = {value}` in [[source]] (--set {argument})"
