import queue
import threading
from contextlib import ExitStack

import pytest

from cook.preview.serve import Preview
from tests.cesium.browser import CESIUM
from tests.verify.support import cook, write_asset


@pytest.fixture
def asset(tmp_path):
    return write_asset(tmp_path / "Hills.terrain", '[mesh]\neffort = "fast"\n', side=17)


@pytest.fixture
def folder(asset, tmp_path):
    return cook(asset, tmp_path / "out")


@pytest.fixture
def serve(request):
    """Start a `Preview` that follows its path. Its `news` is a queue of what `follow` yields."""

    def start(path, **options):
        if request.node.get_closest_marker("browser"):
            options.setdefault("cesium", CESIUM)
        preview = stack.enter_context(Preview(path, port=0, **options))
        preview.news = queue.Queue()
        follower = threading.Thread(target=lambda: [*map(preview.news.put, preview.follow())])
        follower.start()
        stack.callback(follower.join)
        stack.callback(preview.stop)
        return preview

    with ExitStack() as stack:
        yield start
