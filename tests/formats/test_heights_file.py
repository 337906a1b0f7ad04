import pickle

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

from formats import heights_file
from formats.errors import FormatError
from formats.heights_file import HeightsFile

HEIGHTS = np.random.default_rng(1).integers(-900, 900, (23, 17)) / 4
HEIGHTS[3, 5] = np.nan
FLAT = pa.array(HEIGHTS.ravel(), from_pandas=True)

WRITERS = {
    "ours": lambda path: heights_file.write(path, [HEIGHTS[:9], HEIGHTS[9:]]),
    "ragged groups": lambda path: pq.write_table(pa.table({"h": FLAT}), path, row_group_size=7),
    "float32": lambda path: pq.write_table(pa.table({"i": FLAT, "height": FLAT.cast("float32")}), path),
    "lists": lambda path: pq.write_table(pa.table({"h": HEIGHTS.tolist()}), path, row_group_size=5),
    "arrow": lambda path: feather.write_feather(pa.table({"h": FLAT}), path, chunksize=50),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_any_window_is_read(tmp_path, writer, monkeypatch):
    monkeypatch.setattr(heights_file, "KEPT_VALUES", 25)
    WRITERS[writer](tmp_path / "h")
    file = pickle.loads(pickle.dumps(HeightsFile(tmp_path / "h", 17, 23)))
    random = np.random.default_rng(2)
    assert file.read(0, 23, 0, 17).tobytes() == HEIGHTS.tobytes()
    for _ in range(30):
        (top, bottom), (left, right) = np.sort(random.integers(0, [[24], [18]], (2, 2))).tolist()
        np.testing.assert_array_equal(file.read(top, bottom, left, right), HEIGHTS[top:bottom, left:right])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"h": [1.0] * 5}, "3 × 2 = 6 heights, found 5"),
        ({"h": ["1"] * 6}, "expected numbers, found string"),
        ({"a": [1] * 6, "b": [1] * 6}, 'one called "height"'),
        ({"h": [[1, 2], [3, 4, 5, 6]]}, "lacks 3 heights"),
        ({"h": [0, 0, 0, 0, np.inf, 0]}, "row 1, column 1: the height is infinite"),
    ],
)
def test_a_wrong_table_is_refused(tmp_path, columns, message):
    pq.write_table(pa.table(columns), tmp_path / "h")
    with pytest.raises(FormatError, match=message):
        HeightsFile(tmp_path / "h", 3, 2).read(0, 2, 0, 3)


@pytest.mark.parametrize("writer", ["ours", "arrow"])
def test_a_cut_file_is_refused(tmp_path, writer):
    path = tmp_path / "h"
    WRITERS[writer](path)
    data = path.read_bytes()
    for length in range(0, len(data), 97):
        path.write_bytes(data[:length])
        with pytest.raises(FormatError, match="not a whole Parquet or Arrow file"):
            HeightsFile(path, 17, 23)


def test_damaged_heights_fail_their_checksum(tmp_path):
    path = tmp_path / "h"
    WRITERS["ours"](path)
    data = bytearray(path.read_bytes())
    data[200] ^= 1
    path.write_bytes(data)
    with pytest.raises(FormatError, match="CRC"):
        HeightsFile(path, 17, 23).read(0, 23, 0, 17)
