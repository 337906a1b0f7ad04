import os
from pathlib import Path
from typing import NamedTuple

import pytest

from cook.tuning import tune_for_tiles

os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
tune_for_tiles()


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the `cook` command in this process."""
    from cook.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def opened_rasters(monkeypatch):
    """The name of a file, for each time that GDAL opens one."""
    import rasterio

    names, reader = [], rasterio.io.DatasetReader

    def open_file(address, **options):
        names.append(Path(address).name)
        return reader(address, **options)

    monkeypatch.setattr(rasterio.io, "DatasetReader", open_file)
    return names


@pytest.fixture(scope="session")
def outside():
    """The folder that holds `data/` and `public-tiles/`, for tests marked `conformance`."""
    return Path(os.environ["COOK_DATA"])
