import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cook.cli import options
from cook.cli.output import complain
from cook.errors import CookError


def run(
    path: Annotated[Path, Argument(help="A tileset, a source to cook at each save, or a folder of assets.")],
    port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="On 127.0.0.1.  [default: 8000, or any free]")
    ] = None,
    cesium: Annotated[
        Path | None, Option(metavar="DIR", help="Take CesiumJS from this folder, not from its CDN.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="Let pages from this origin read the tiles; * for all.")
    ] = None,
    edit: Annotated[bool, Option("--edit", help="Let the page change steps, layers and properties.")] = False,
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    jobs: options.Jobs = None,
) -> None:
    """Show a tileset or an asset in the browser."""
    from cook.preview.serve import Preview

    preview = Preview(
        path,
        port=port,
        cesium=cesium,
        origins=allow_origin or (),
        recipe=recipe,
        settings=settings or (),
        jobs=jobs,
        edit=edit,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    with suppress(KeyboardInterrupt), preview:
        print(f"Open {preview.page_url} to see {path}; Ctrl-C stops.", flush=True)
        if edit and (file := preview.recipe):
            print(f"Steps will go into {'' if file.exists() else 'a new file, '}{file}.", flush=True)
        for outcome in preview.follow():
            if isinstance(outcome, CookError):
                complain("error", [str(outcome)])
            else:
                print(outcome, flush=True)
