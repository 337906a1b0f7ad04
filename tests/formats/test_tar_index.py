import gzip
import io
import tarfile

import numpy as np
import pytest

from formats.tar_index import TarIndex

RANDOM = np.random.default_rng(0)
FILES = {f"{k}.bin": RANDOM.bytes(size) for k, size in enumerate([0, 1, 700_000, *range(40_000, 40_100)])}
FILES["level.bin"] = bytes(3_000_000)


def tarred(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"./{name}")
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def in_streams(data, size=100_000, padding=b""):
    """As bgzip writes it, or `cat` of several gzip files."""
    return b"".join(gzip.compress(data[at : at + size], 1) + padding for at in range(0, len(data), size))


PACKINGS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "streams": in_streams,
    "padded streams": lambda data: in_streams(data, padding=bytes(20_000)),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_files_are_read_in_any_order_and_from_any_offset(packing):
    archive = io.BytesIO(PACKINGS[packing](tarred(FILES)))
    index = TarIndex(archive, gzipped=packing != "plain")
    for name in reversed(FILES):
        with index.open(archive, name) as file:
            assert file.read() == FILES[name]
            file.seek(middle := len(FILES[name]) // 2)
            assert file.read(99) == FILES[name][middle : middle + 99]


def test_a_file_is_read_without_inflating_those_before_it():
    data = gzip.compress(tarred(FILES), 1)
    index = TarIndex(io.BytesIO(data), gzipped=True)
    wrecked = data[:100_000] + bytes(3_000_000) + data[3_100_000:]
    assert index.open(io.BytesIO(wrecked), "100.bin").read() == FILES["100.bin"]


def test_an_archive_that_is_cut_short_is_refused():
    with pytest.raises(tarfile.ReadError, match="unexpected end"):
        TarIndex(io.BytesIO(gzip.compress(tarred(FILES), 1)[:500_000]), gzipped=True)
