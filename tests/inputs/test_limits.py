"""Past a limit, or damaged in any way, a file gets our own error and takes little memory."""

import io
import random
import re
import struct
import tracemalloc
import zlib
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from cook import check
from cook.errors import InputError
from formats import ascii_grid, heightmap, vrt
from formats.errors import FormatError
from tests.inputs.forms import npy, picture, write, zipped
from tests.inputs.support import UTM, ascii_of, hills, read, refusal, save, vrt_of

HEIGHTS = hills(6, 8)
WORDS = [b"-1", b"0", b"1e999", b"nan", b"9" * 30, b"4000000000", b"\0", b"\xff", b"(", b"<", b'"', b" ", b""]


@contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()


def mutations(data, count):
    choose = random.Random(0)
    for _ in range(count):
        start, end = choose.choice([found.span() for found in re.finditer(rb"\w+", data)])
        at = choose.randrange(len(data))
        yield choose.choice(
            [
                data[:at],
                data[:at] + bytes([data[at] ^ 1 << choose.randrange(8)]) + data[at + 1 :],
                data[:at] + data[at + choose.randrange(1, 20) :],
                data[:at] + data[start:],
                data[:start] + choose.choice(WORDS) + data[end:],
                data[:start] + choose.choice(WORDS) + data[end:],
            ]
        )


def read_npy(data):
    layout = heightmap.npy_layout(io.BytesIO(data), len(data))
    return heightmap.read(io.BytesIO(data), layout, 0, layout.shape[0], 0, layout.shape[1])


def read_raw(data):
    layout = heightmap.raw_layout(len(data), np.dtype("<f4"), 8, None)
    return heightmap.read(io.BytesIO(data), layout, 0, layout.shape[0], 0, 8)


def seed_file(kind, folder):
    member = save(folder / "member.tif", HEIGHTS, dtype="float32")
    return {
        "asc": lambda: write(folder / "t.asc", ascii_of(HEIGHTS)),
        "npy": lambda: npy(folder / "t.npy", HEIGHTS.astype("<f4")),
        "r32": lambda: write(folder / "t.r32", HEIGHTS.astype("<f4").tobytes()),
        "vrt": lambda: write(folder / "t.vrt", vrt_of("member.tif", None, "member.tif")),
        "zip": lambda: zipped(folder / "t.zip", member),
        "png": lambda: picture(folder / "t.png", HEIGHTS.astype(np.uint16)),
    }[kind]()


@pytest.mark.parametrize(
    ("kind", "parse"),
    [
        ("asc", lambda data: ascii_grid.check(io.BytesIO(data), 6, 8)),
        ("npy", read_npy),
        ("r32", read_raw),
        ("vrt", vrt.decode),
    ],
)
def test_a_parser_gives_a_result_or_its_own_error(kind, parse, tmp_path):
    refused = 0
    cases = list(mutations(seed_file(kind, tmp_path).read_bytes(), 1000))
    with little_memory():
        for data in cases:
            try:
                parse(data)
            except FormatError:
                refused += 1
    assert 0 < refused < len(cases)


@pytest.mark.parametrize("kind", ["asc", "npy", "r32", "vrt", "zip", "png"])
def test_a_damaged_source_gives_heights_or_our_own_error(kind, tmp_path):
    path = seed_file(kind, tmp_path)
    settings = {"asc": {"crs": UTM}, "r32": {"width": 8}}.get(kind, {})
    assert np.nanmax(read(path, **settings).heights) == 355
    for data in mutations(path.read_bytes(), 40):
        with suppress(InputError):
            assert not np.isinf(read(write(path, data), **settings).heights).any()


@pytest.mark.parametrize("chunk", [90, 91, 97, 128])
def test_an_ascii_value_may_lie_across_two_reads(chunk):
    class ShortReads(io.BytesIO):
        def read(self, size):
            return super().read(min(size, chunk))

    text = ascii_of(HEIGHTS / 7).encode()
    ascii_grid.check(ShortReads(text + b"\x1a"), 6, 8)
    with pytest.raises(FormatError, match=r"row 5, column 7: .* found '.*x'"):
        ascii_grid.check(ShortReads(text[:-1] + b"x"), 6, 8)


def png_claiming(path, side):
    data = bytearray(picture(path, HEIGHTS.astype(np.uint16)).read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return write(path, data)


def one_strip(path, side):
    def patched(tag):
        return struct.pack("<HHIHH", tag, 3, 1, 7, 0), struct.pack("<HHII", tag, 4, 1, side)

    data = save(path, hills(7, 7), compress="deflate").read_bytes()
    for tag in (256, 257, 278):  # Width, length and rows per strip.
        data = data.replace(*patched(tag))
    return write(path, data)


def chain(folder, depth, fan):
    path = save(folder / "0.tif", HEIGHTS)
    for level in range(depth):
        path = write(folder / f"{level + 1}.vrt", vrt_of(*[path.name] * fan))
    return path


def lengthened(path, size):
    with path.open("r+b") as file:
        file.truncate(size)
    return path


BOMBS = {
    "wide": (lambda d: write(d / "t.vrt", vrt_of(None, width=1 << 23)), "4,194,304 a side"),
    "vast": (lambda d: png_claiming(d / "t.png", 500_000), "8,589,934,592 in all"),
    "large and short": (lambda d: png_claiming(d / "t.png", 50_000), "cut short"),
    "one strip": (lambda d: one_strip(d / "t.tif", 30_000), "limit is 1,073,741,824"),
    "npy": (
        lambda d: write(
            d / "t.npy", npy(d / "t.npy", HEIGHTS).read_bytes().replace(b"(6, 8), }     ", b"(600000, 8), }")
        ),
        "expected 38400128 bytes",
    ),
    "deep": (lambda d: chain(d, 10, 1), "limit of 8"),
    "cycle": (lambda d: write(d / "t.vrt", vrt_of("t.vrt")), "name each other"),
    "fan": (lambda d: chain(d, 4, 20), "limit of 100,000 sources"),
    "long vrt": (lambda d: lengthened(write(d / "t.vrt", vrt_of(None)), 65 << 20), "67,108,864 bytes"),
    "high": (lambda d: save(d / "t.tif", HEIGHTS * 1e6), "limit of 10,000,000"),
    "far": (
        lambda d: write(d / "t.asc", ascii_of(HEIGHTS, "xllcenter 1e15\nyllcenter 0")),
        "cells from the origin",
    ),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_past_a_limit(bomb, tmp_path):
    make, cause = BOMBS[bomb]
    path = make(tmp_path)
    with little_memory():
        assert cause in refusal(path)


def test_too_many_points_are_refused_before_the_recipe_is_parsed(tmp_path, monkeypatch):
    monkeypatch.delattr("tomllib.loads")
    recipe = write(tmp_path / "r.toml", "[[breaklines]]\npoints = [ # many\n" + "[1, 2],\n" * 1_000_001 + "]")
    assert "line 2: points: expected a list of at most 1,000,000" in check(recipe)[0].errors[0]


@pytest.mark.parametrize(
    ("offset", "step"),
    [
        (1.0001e7, '"smooth"'),
        (0, '"raise", amount = -1.0001e7'),
        (0, '"corridor", width = 0.1, bank_width = 0, points = [[0.5, 1, 2e7], [0.5, 7, 0]]'),
        (0, '"lake", level = 2e7, points = [[0.1, 0.1], [0.2, 0.1], [0.2, 0.2]]'),
    ],
    ids=["offset", "step", "bed", "lake"],
)
def test_nothing_takes_the_ground_past_the_limit_of_height(offset, step, cli, tmp_path):
    recipe = f"source = [{{ samples = 9, height_offset = {offset} }}]\nsteps = [{{ tool = {step} }}]"
    status, _, said = cli("build", write(tmp_path / "r.toml", recipe), "-o", tmp_path / "out", "--jobs", 1)
    assert status == 2 and "limit of 10,000,000" in said
