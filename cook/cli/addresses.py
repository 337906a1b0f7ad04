"""What every command does about addresses: those that read sources may fetch them, and no path may be one."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cook.cli.output import log_progress
from cook.remote import addresses_in, refuse_address
from cook.remote.permission import fetching

_FETCHING = ("build", "verify", "check", "inspect", "query", "export")
_CHECKED_LATER = (("build", "output"), ("inspect", "path"), ("query", "path"), ("export", "path"))
_ALLOW_URL = inspect.Parameter(
    "allow_url",
    inspect.Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[
        list[str] | None, Option(metavar="PREFIX", help="Let a recipe fetch sources from under this address.")
    ],
)


def with_addresses(command: str, run: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(run)

    @functools.wraps(run)
    def wrapped(allow_url: list[str] | None = None, **arguments: Any) -> None:
        for name, value in arguments.items():
            is_option = signature.parameters[name].default is not inspect.Parameter.empty
            for path in value if isinstance(value, list) else [value]:
                if isinstance(path, Path) and (command, name) not in _CHECKED_LATER:
                    refuse_address(path, f"--{name.replace('_', '-')}" if is_option else f"cook {command}")
        allowed = [*(allow_url or ()), *addresses_in(arguments.get("settings") or ())]
        with fetching(allowed if command in _FETCHING else (), arguments.get("cache_dir"), log_progress()):
            run(**arguments)

    if command in _FETCHING:
        extended = signature.replace(parameters=[*signature.parameters.values(), _ALLOW_URL])
        wrapped.__signature__ = extended  # type: ignore[attr-defined]
        wrapped.__annotations__ = run.__annotations__ | {"allow_url": _ALLOW_URL.annotation}
    return wrapped
