"""The file of records opens wherever a cache may be."""

import sys
from pathlib import Path

import pytest

from cook.pipeline import database


def on_a_share(folder):
    """Another name for a folder, which starts with two slashes as a share's does."""
    return Path(rf"\\?\{folder}" if sys.platform == "win32" else f"/{folder}")


@pytest.mark.parametrize("spelling", [Path, on_a_share])
def test_records_are_kept_under_any_path(tmp_path, spelling):
    (folder := tmp_path / "Gelände #1 100%20").mkdir()
    path = spelling(folder) / "records.sqlite"
    with database.editing(path) as connection:
        connection.execute("INSERT INTO changes VALUES ('a', 'added')")
        database.flush(connection, path)
    with database.reading(path) as connection:
        assert list(database.changes(connection)) == [("a", "added")]
    assert [file.name for file in folder.iterdir()] == ["records.sqlite"]
