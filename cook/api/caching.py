"""The cache as the commands other than `build` use it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cook.errors import OutputError
from cook.files import signature
from cook.pipeline import cache
from cook.recipe.discover import StrPath
from cook.remote import refuse_address
from cook.remote.permission import fetching
from cook.store import Store
from cook.workspace import Workspace


@contextmanager
def reusing(cache_dir: StrPath | None) -> Iterator[Workspace]:
    """A workspace that reads what builds left in `cache_dir`, and adds what it prepares, such as erosion."""
    refuse_address(cache_dir, "--cache-dir")
    if cache_dir and os.path.lexists(cache_dir) and not os.path.isdir(cache_dir):
        raise OutputError(f"{cache_dir}: is a file, where a folder is needed; choose another path")
    folder = Path(os.path.abspath(cache_dir)) if cache_dir else None
    with tempfile.TemporaryDirectory(prefix="cook-") as scratch, fetching((), folder):
        workspace = Workspace(store=Store(Path(scratch), folder and folder / cache.SHARED_STORE))
        yield workspace
        is_unchanged = all(signature(path) == then for path, (then, _) in workspace.inputs.files.items())
        if folder and is_unchanged:
            cache.adopt_prepared(Path(scratch), workspace.store.used, folder)
