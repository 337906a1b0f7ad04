import io

import numpy as np
import pytest

from formats import points_csv
from formats.errors import FormatError

PLACES = [(1200.5, -2.0), (3.0, 40.25)]


def decode(data, second="z"):
    return [tuple(point) for block in points_csv.read(io.BytesIO(data), second) for point in block.tolist()]


@pytest.mark.parametrize(
    "data",
    [
        b"1200.5,-2\n3,40.25",
        b"1200.5   -2\n  3 40.25\n",
        b"x z\n1200.5 -2\n3\t40.25\n",
        b"x z\n1200.5 -2\n3\t40.25\n# a note\n",
        b"first,second\n1200.5, -2\n3, 40.25\n",
        b"\xef\xbb\xbfX,Z\r\n1200.5,-2\r\n\r\n,\r\n3,40.25,\r\n",
        b"sep=;\nSurvey of 2024\n\nname;z;x\nZ\xfcrich;-2;1.200,5\nb;40,25;3\n",
        b'# a note\nid,Easting (m),Northing (m)\n"a, b","1,200.50",-2\nc,3,4.025e1\n',
        b"x;z\r1\xa0200,5;-2\r3;40,25\r\x1a",
        b"1200,5;-2\n3;40,25\n",
        b'x,z\n"1200,5",-2\n3,"40,25"\n',
        b"x,y,z\n1200.5,9,-2\n3,9,40.25\n",
        "lat\tlon\n−2\t1 200,5\n40,25\t3\n".encode("utf-16"),
    ],
)
def test_tables_as_people_save_them(data):
    assert decode(data) == PLACES


def test_on_a_map_z_is_a_height():
    assert decode(b"x,y,z\n1,2,3\n", "y") == [(1, 2)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no points"),
        (b"1,2,3\n", "line 1: has 3 columns"),
        (b"x,z\n1,5,2,5\n", "line 2: .* decimal comma"),
        (b"x,z\n1,2\n3\n", "line 3: .* empty cell"),
        (b"1,two\n3,4\n", "line 1: .*two"),
        (b"x,z\n1,1e999\n", "line 2"),
        (b"x\tz\n1,234\t5\n", "line 2: .* thousands"),
        (b"x;z\n1,5;2.5\n", "line 2: .* decimal mark"),
    ],
)
def test_doubtful_tables_are_refused_by_line(data, cause):
    with pytest.raises(FormatError, match=cause):
        decode(data)


def test_a_long_table_is_read_as_a_whole():
    """It spans several blocks, and what decides how to read it comes last."""
    note = b'"' + b"a;1;2\n" * 500 + b'"'
    table = b"note;x;z\n" + (note + b";1.200;7\n") * 800
    assert decode(table) == [(1.2, 7)] * 800
    assert decode(table + b"last;0,5;1\n") == [(1200, 7)] * 800 + [(0.5, 1)]
    with pytest.raises(FormatError, match=f"line {2 + 501 * 800}: .*north"):
        decode(table + b"last;1;north\n")


def test_damage_gives_places_or_our_error():
    random, refused = np.random.default_rng(0), 0
    for _ in range(1000):
        data = bytearray(b'name,x,z\n"a",1.5,2\nb,-3,4e2\n')
        data[random.integers(len(data))] = random.choice([*b'\0\n\r",;.e#', *random.bytes(3)])
        try:
            assert np.isfinite(decode(bytes(data))).all()
        except FormatError:
            refused += 1
    assert refused > 100
