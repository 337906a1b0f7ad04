import queue
import threading
from contextlib import ExitStack

import pytest

from cook.preview.serve import Preview
from tests.cesium.browser import CESIUM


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
