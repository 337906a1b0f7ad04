"""CesiumJS and headless Chromium from Python. Run `npm ci --ignore-scripts` in this folder first."""

import base64
import io
import json
import subprocess
from pathlib import Path

from PIL import Image

HERE = Path(__file__).parent
CESIUM = HERE / "node_modules" / "cesium"


def judge(script, *arguments):
    """The report of sample.mjs or shot.mjs."""
    done = subprocess.run(["node", HERE / script, *map(str, arguments)], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


class Page:
    """A Playwright page. Call it with a method's name and arguments: `page("mouse.click", 10, 20)`."""

    def __init__(self, width, height):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._node = subprocess.Popen(["node", HERE / "remote.mjs"], text=True, **pipes)
        self("setViewportSize", {"width": width, "height": height})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._node.communicate()

    def __call__(self, method, *arguments):
        print(json.dumps([method, arguments]), file=self._node.stdin, flush=True)
        reply = json.loads(self._node.stdout.readline() or '{"error": "the browser has gone"}')
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply.get("value")

    def picture(self, selector=None, **options):
        """A screenshot of the window, or of one element."""
        options |= {"clip": self.box(selector)} if selector else {}
        return Image.open(io.BytesIO(base64.b64decode(self("screenshot", options)))).convert("RGB")

    def box(self, selector):
        return self("evaluate", f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def drawn(self, after=None):
        """Wait until the preview has drawn all of a version other than `after`, and return that version."""
        is_drawn = f"![undefined, '{after}'].includes(document.body.dataset.showing)"
        self("waitForFunction", is_drawn, None, {"polling": 10})  # A selector is polled only twice a second.
        return self("evaluate", "document.body.dataset.showing") or self.drawn(after)
