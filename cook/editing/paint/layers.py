"""`[[layers]]`: the materials that a terrain can be painted with."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cook.errors import reading
from cook.recipe.values import File, Flag, Table, folder_of, local_name
from cook.workspace import Workspace
from formats import vxlayer
from formats.text import check_size, show

MAX_LAYERS = 255


def _folder(value: object) -> object:
    return folder_of(value) / local_name(value) if isinstance(value, str) else value


class PaintLayer(Table):
    """A material to paint with. The first that is not an overlay covers the ground to begin with."""

    name: str | None = Field(
        None, min_length=1, description="What steps call it. Default: the name in `file`, else the file's."
    )
    file: File | None = Field(None, description="A .vxlayer file, which says how to shade it.")
    tint: Annotated[str, AfterValidator(vxlayer.check_tint)] | None = Field(
        None, description='Its colour if it has no albedo image, such as "#74994e". Default: by its name.'
    )
    overlay: Flag = Field(
        False, description="It lies over the others, like snow, and is left out of their sum."
    )
    weights: Annotated[Path, BeforeValidator(_folder)] | None = Field(
        None, description="A folder of the weights that it starts with, as `cook bake` writes them."
    )

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        if self.name is None and self.file is None:
            raise ValueError("`name` or `file` is missing")
        return self

    def entry(self, workspace: Workspace) -> dict[str, Any]:
        """Its row of the layer table: `name`, `overlay` and the keys of a .vxlayer."""
        tint = {"tint": self.tint} if self.tint else {}
        if self.file is None:
            return {"name": str(self.name), "overlay": self.overlay, **vxlayer.DEFAULTS, **tint}
        with reading(self.file):
            check_size(self.file.stat().st_size, vxlayer.MAX_BYTES)
            shading = vxlayer.decode(workspace.inputs.read(self.file))
        for key, known in vxlayer.likely_typos(shading):
            workspace.warn(f"{self.file}: unknown key {show(key)} is passed through; did you mean {known}?")
        name = shading.pop("name", self.file.stem)
        return {"name": str(self.name or name), "overlay": self.overlay, **shading, **tint}
