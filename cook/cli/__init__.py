"""The `cook` command. Each subcommand is a module here with a `run` function: it parses, calls and prints.

They import the API inside `run`, so that `cook --help` loads neither numpy nor numba.
"""

import importlib
import io
import logging
import sys
from collections.abc import Sequence

import typer

from cook.cli.addresses import with_addresses
from cook.cli.output import print_json
from cook.errors import CookError
from cook.tuning import tune

COMMANDS = (
    "build", "verify", "check", "inspect", "tools", "new", "bake", "set", "query", "export", "diff", "report",
    "serve", "publish",
)  # fmt: skip


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"cook {version('terrain-cook')}")
        raise typer.Exit


def _global_options(
    _: bool = typer.Option(False, "--version", callback=_print_version, help="Show the version and exit."),
) -> None:
    pass


def make_app(commands: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        help="Cook heightfields and DEMs into quantized-mesh LOD tiles with a true error bound.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_global_options)
    for name in commands:
        app.command(name)(with_addresses(name, importlib.import_module(f"cook.cli.{name}").run))
    return app


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 when done, 1 if a check failed, and 2 for bad input or usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the locale.
    if arguments is None:
        tune()
    sys.stderr = sys.stderr or io.StringIO()  # It may be closed.
    log = logging.getLogger("cook")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]
    words = sys.argv[1:] if arguments is None else arguments
    try:
        # Each command takes milliseconds to set up, so the others are left out if one is named.
        make_app([word for word in words[:1] if word in COMMANDS] or COMMANDS)(arguments, prog_name="cook")
    except (CookError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        if isinstance(error, CookError) and "--json" in words:
            print_json({"ok": False, "error": str(error)})
        sys.exit(2)
