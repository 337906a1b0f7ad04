"""From Apply, or from saving a recipe, to the new picture in `cook serve`: python -m bench.preview

The asset has 513² samples of noise, and default settings. Chromium draws in software, on the same cores.
It needs what the browser tests need.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.cesium.browser import CESIUM, Page

COOK = [sys.executable, "-m", "cook"]
SAVES = 5
ONE_PIXEL = {"clip": {"x": 600, "y": 300, "width": 1, "height": 1}}
LAND = '[[steps]]\ntool = "noise"\nseed = 7\namplitude = 40\nwavelength = 200\n'
EDITS = {  # Each takes the number of the save.
    "a brush stamp": '[[steps]]\ntool = "raise"\namount = {}\n'
    'target = {{ mode = "brush", points = [[200, 300]], radius = 30 }}\n',
    "noise over all": '[[steps]]\ntool = "noise"\nseed = {}\namplitude = 4\nwavelength = 60\n',
}


@contextmanager
def serving(asset: Path, port: int = 0, *flags: str) -> Iterator[str]:
    """Yield the address of a `cook serve`."""
    command = [*COOK, "serve", str(asset), "--port", str(port), "--cesium", str(CESIUM), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.terminate()


def seconds_to_picture(page: Page, edit: Callable[[], object]) -> float:
    """From `edit` until every tile in view is of the new build, and the frame has been rasterised."""
    version = page.drawn()
    page("screenshot", ONE_PIXEL)
    start = time.perf_counter()
    edit()
    page.drawn(after=version)
    page("screenshot", ONE_PIXEL)
    return time.perf_counter() - start


def seconds_to_apply(page: Page, number: int) -> float:
    """For a stamp of the first tool, with the brush that the page starts with."""
    page("check", "[value=brush]")
    page("mouse.click", 540 + 60 * number, 340)
    page("waitForSelector", "#draft[aria-busy=false] #apply:enabled")
    return seconds_to_picture(page, partial(page, "keyboard.press", "Enter"))


def show(name: str, times: list[float]) -> None:
    print(f"{name}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        asset = Path(folder, "Hills.terrain")
        subprocess.run([*COOK, "new", str(asset), "--samples", "513"], check=True, stdout=subprocess.DEVNULL)
        (recipe := asset / "recipe.toml").write_text(LAND)
        with serving(asset, 0, "--edit") as url, Page(1024, 640) as page:
            page("unrouteAll")  # The tests watch every request, which slows it. Other hosts stay unreachable.
            page("goto", url)
            for name, edit in EDITS.items():
                saves = (partial(recipe.write_text, LAND + edit.format(n + 1)) for n in range(SAVES))
                show(f"save to picture, {name}", [seconds_to_picture(page, save) for save in saves])
            show("Apply to picture, a brush stamp", [seconds_to_apply(page, n) for n in range(SAVES)])


if __name__ == "__main__":
    main()
