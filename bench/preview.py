"""From saving a recipe to the new picture in `cook serve`: python -m bench.preview

The asset has 513² samples of noise, and default settings. Chromium draws in software, on the same cores.
It needs what the browser tests need.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.cesium.browser import CESIUM, Page

COOK = [sys.executable, "-m", "cook"]
SAVES = 5
LAND = '[[steps]]\ntool = "noise"\nseed = 7\namplitude = 40\nwavelength = 200\n'
EDITS = {  # Each takes the number of the save.
    "a brush stamp": '[[steps]]\ntool = "raise"\namount = {}\n'
    'target = {{ mode = "brush", points = [[200, 300]], radius = 30 }}\n',
    "noise over all": '[[steps]]\ntool = "noise"\nseed = {}\namplitude = 4\nwavelength = 60\n',
}


@contextmanager
def serving(asset: Path) -> Iterator[str]:
    """Yield the address of a `cook serve`."""
    command = [*COOK, "serve", str(asset), "--port", "0", "--cesium", str(CESIUM)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.terminate()


def seconds_to_picture(page: Page, recipe: Path, text: str) -> float:
    """Until every tile in view is of the new build, and the frame has been rasterised."""
    version = page.drawn()
    start = time.perf_counter()
    recipe.write_text(text)
    page.drawn(after=version)
    page("screenshot", {"clip": {"x": 600, "y": 300, "width": 1, "height": 1}})
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        asset = Path(folder, "Hills.terrain")
        subprocess.run([*COOK, "new", str(asset), "--samples", "513"], check=True, stdout=subprocess.DEVNULL)
        (recipe := asset / "recipe.toml").write_text(LAND)
        with serving(asset) as url, Page(1024, 640) as page:
            page("unrouteAll")  # The tests watch every request, which slows it. Other hosts stay unreachable.
            page("goto", url)
            for name, edit in EDITS.items():
                times = [seconds_to_picture(page, recipe, LAND + edit.format(n + 1)) for n in range(SAVES)]
                median = statistics.median(times)
                print(f"save to picture, {name}: median {median:.2f} s, worst {max(times):.2f} s")


if __name__ == "__main__":
    main()
