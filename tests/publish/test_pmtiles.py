"""`inspect` and `verify` read the archives that `export` writes."""

import json

import pytest

import cook
from tests.inputs.support import WGS84, at, hills, save
from tests.released.record import SAMPLES


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pmtiles")
    source = save(folder / "dem.tif", hills(16, 16), at(7.5, 43.6, 0.1), WGS84)
    cook.build(source, folder / "tiles", format="terrarium", jobs=1).raise_errors()
    cook.export(folder / "tiles", folder / "t.pmtiles")
    return source, folder / "t.pmtiles"


def test_an_archive_is_described_and_measured(cli, exported, tmp_path):
    source, archive = exported
    facts = json.loads(cli("inspect", archive, "--json").out)
    assert facts["encoding"] == "terrarium"
    assert facts["tiles"] == len(list(archive.parent.glob("tiles/[0-9]*/*/*")))
    assert cli("verify", archive, "--source", source).status == 0
    other = save(tmp_path / "dem.tif", hills(16, 16, 1) * 20, at(7.5, 43.6, 0.1), WGS84)
    assert cli("verify", archive, "--source", other).status == 1


def test_damage_is_found(cli, exported, tmp_path):
    data, copy = exported[1].read_bytes(), tmp_path / "t.pmtiles"
    copy.write_bytes(data[:-9])
    assert "cut short" in cli("verify", copy).err
    copy.write_bytes(data.replace(b"WEBP", b"JUNK", 1))
    assert "decode" in cli("verify", copy).out


@pytest.mark.parametrize("name", ["t.pmtiles", "tiles/tiles.json"])
def test_cooked_tiles_are_no_source(name, cli, exported, tmp_path):
    assert "cooked tiles" in cli("build", exported[1].parent / name, "-o", tmp_path / "out").err


def test_an_archive_of_a_release_has_no_bounds_to_check(cli, exported):
    archive = SAMPLES / "heights.pmtiles"
    result = cli("verify", archive)
    assert result.status == 0 and "states no bounds" in result.err
    assert "export it again" in cli("verify", archive, "--source", exported[0]).err
