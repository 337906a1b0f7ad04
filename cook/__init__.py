"""An offline terrain cooker: heightfields and DEMs to quantized-mesh LOD tiles with a true error bound.

The names here and those of `cook.runtime` are public. Each is imported when it is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

from cook.errors import CookError, InputError, OutputError

if TYPE_CHECKING:
    from cook.api.bake import bake
    from cook.api.build import build
    from cook.api.check import check
    from cook.api.diff import diff
    from cook.api.edit import Editor
    from cook.api.export import export
    from cook.api.inspect import inspect
    from cook.api.new import new
    from cook.api.publish import publish
    from cook.api.query import query
    from cook.api.set import set_properties
    from cook.api.tools import tools
    from cook.api.verify import verify_tiles
    from cook.api.volumes import volumes
    from cook.preview.report import write_report
    from cook.remote.permission import fetching

__all__ = [
    "CookError", "Editor", "InputError", "OutputError", "bake", "build", "check", "diff", "export",
    "fetching", "inspect", "new", "publish", "query", "set_properties", "tools", "verify_tiles",
    "volumes", "write_report",
]  # fmt: skip

_ELSEWHERE = {  # Any other name is that of its module in `cook.api`.
    "Editor": "api.edit",
    "fetching": "remote.permission",
    "set_properties": "api.set",
    "verify_tiles": "api.verify",
    "write_report": "preview.report",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'cook' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cook.{_ELSEWHERE.get(name, f'api.{name}')}"), name)
