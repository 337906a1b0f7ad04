"""A site that is set into a base tileset."""

import json
import shutil

import numpy as np
import pytest

from cook.api.build import build
from cook.api.verify import verify
from cook.runtime import HeightSurface
from cook.runtime.mesh_index import MeshIndex
from cook.runtime.tileset import Tileset
from cook.tiling import QUANT_MAX, Rect, TileId
from formats import quantized_mesh as qm
from tests.ground.bases import FAST, SITE, country, write_country, write_other_base, write_site
from tests.verify.support import cook, edit_layer, edit_tile

AS_GIVEN = 'source.geoid="none"'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    settings = [AS_GIVEN, "tiles.attribution=Country", "tiles.tile_cells=32"]
    cook(write_country(folder / "country.tif"), folder / "ours", settings=settings, **FAST)
    write_other_base(folder / "other")
    write_other_base(folder / "slippy", scheme="slippyMap")
    write_site(folder / "site.tif")
    return folder


def settings_for(base, *more, whole=False):
    parent = [] if whole else ["tiles.parent_url=../base/"]
    return [AS_GIVEN, f"tiles.base={base.as_posix()}", "tiles.tile_cells=32", *parent, *more]


def checks_failed(output, source, settings):
    report = verify(output, sources=[source], settings=settings, jobs=1)
    return {finding.check for finding in report.findings}


def shown(layers, x, y, level=30):
    """The tile that a client takes at a point: the deepest, from the first layer that has it."""
    for depth in range(level, -1, -1):
        size = 180 / 2**depth
        tile = TileId(depth, int((x + 180) // size), int((y + 90) // size))
        for layer in layers:
            if layer.has(tile):
                return layer.read(tile), layer.tiling.rect(tile)


def heights(layers, x, y, level=30):
    points = zip(x[:, None], y[:, None], strict=True)
    return np.hstack([MeshIndex(*shown(layers, i[0], j[0], level)).find(i, j)[1] for i, j in points])


def ring(radius, count=60):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return SITE[0] + 0.002 + radius * np.cos(angles), SITE[1] - 0.002 + radius * np.sin(angles)


def all_tiles(tileset):
    return {tile for level in tileset.levels for tile in tileset.tiles(level)}


@pytest.mark.parametrize(("name", "credit"), [("ours", "Country"), ("other", "<b>Other</b>")])
def test_over_a_parent_only_the_changes_are_written(folder, tmp_path, name, credit):
    settings = settings_for(folder / name, "tiles.attribution=Site")
    site, base = (
        Tileset(cook(folder / "site.tif", tmp_path, settings=settings, jobs=1)),
        Tileset(folder / name),
    )
    assert not checks_failed(tmp_path, folder / "site.tif", settings)
    assert verify(tmp_path, jobs=1).ok
    assert (site.layer.parent_url, site.layer.attribution) == ("../base/", f"Site {credit}")
    assert {*site.layer.extensions} == {*base.layer.extensions} - {"metadata"}
    assert site.count(0) == 2 and [site.count(level) for level in range(1, 10)] == [1] * 9

    # The base's hills are steeper than the falloff, and are kept as they are on every level.
    x, y = np.hstack([ring(0.005), ring(0.012), ring(0.04)])
    assert (
        np.abs(heights([site, base], x, y) - heights([base], x, y)).max() <= site.properties["deepestError"]
    )
    for level in (4, 8, 11):
        gaps = heights([site, base], x, y, level) - heights([base], x, y, level)
        assert np.abs(gaps).max() <= site.error(level)  # A triangle of the base may reach the site.
        assert np.abs(gaps[-60:]).max() <= site.error(level) / 8
    x, y = ring(0.0015)
    assert np.abs(heights([site, base], x, y) - country(x, y) - 8).max() < 2.5


@pytest.mark.parametrize(("name", "zipped"), [("ours", False), ("slippy", True)])
def test_with_no_parent_the_tileset_is_whole(folder, tmp_path, name, zipped):
    settings = settings_for(folder / name, whole=True)
    whole = Tileset(cook(folder / "site.tif", tmp_path, settings=settings, gzip=zipped, **FAST))
    base = Tileset(folder / name)
    assert not checks_failed(tmp_path, folder / "site.tif", settings)
    assert whole.layer.parent_url is None and all_tiles(whole) > all_tiles(base)
    far = [
        tile
        for tile in all_tiles(base)
        if not base.tiling.rect(tile).grown(0.01, 0.01).meets(Rect(*SITE, *SITE))
    ]
    assert len(far) > 30
    for tile in far:
        expected = base.read(tile)
        expected.metadata = None  # Its list of tiles would leave out the site's.
        assert whole.read_bytes(tile) == qm.encode(expected)
        assert whole.path(tile).read_bytes().startswith(b"\x1f\x8b") == zipped


def test_a_query_gives_no_coarse_height_where_the_parent_has_the_ground(folder, tmp_path):
    cook(folder / "site.tif", tmp_path, settings=settings_for(folder / "ours"), **FAST)
    found = HeightSurface.open(tmp_path).height([SITE[0] + 0.001, 8.99, -100], SITE[1] - 0.001)
    assert np.isnan(found).tolist() == [False, True, True]


def test_the_site_is_as_deep_as_the_base_and_keeps_its_water(folder, tmp_path):
    base, source = write_other_base(tmp_path / "base", depth=16), write_site(tmp_path / "a.tif", side=11)
    settings = settings_for(base)
    site, base = Tileset(cook(source, tmp_path / "out", settings=settings, **FAST)), Tileset(base)
    assert not checks_failed(tmp_path / "out", source, settings)
    assert site.levels[-1] == 16 and site.has(
        TileId(16, *(int(at / 180 * 2**16) for at in np.add(SITE, (180, 90))))
    )
    tile = next(site.tiles(11))
    assert (
        np.ptp(base.read(tile).water_mask)
        and (site.read(tile).water_mask == base.read(tile).water_mask).all()
    )


@pytest.mark.parametrize("corner", [(179.998, 46.553), (-0.002, 0.002), (8.95, 86.0)])
def test_across_the_antimeridian_and_the_roots_and_near_a_pole(tmp_path, corner):
    base, source = (
        write_other_base(tmp_path / "base", 11, corner),
        write_site(tmp_path / "a.tif", 6, corner, 21),
    )
    cook(source, tmp_path / "out", settings=settings_for(base), **FAST)
    assert not checks_failed(tmp_path / "out", source, settings_for(base))


@pytest.mark.parametrize("whole", [False, True])
def test_the_base_is_an_input_and_rebuilds_are_as_new(folder, tmp_path, whole):
    base = shutil.copytree(folder / "ours", tmp_path / "base")

    def again(output="out"):
        (report,) = build([folder / "site.tif"], tmp_path / output, settings=settings, **FAST).assets
        assert report.error is None
        return report.cooked, report.tiles

    def raise_it(tile):
        inner = (np.minimum(tile.u, tile.v) > 0) & (np.maximum(tile.u, tile.v) < QUANT_MAX)
        tile.height[inner] = np.minimum(tile.height[inner] + 1000, QUANT_MAX)

    settings, tileset = settings_for(base, whole=whole), Tileset(base)
    again()
    edit_tile(base, max(tileset.tiles(tileset.levels[-1])), raise_it)
    assert again()[0] == whole
    size = tileset.tiling.span(level := tileset.levels[-1])[0]
    edit_tile(base, TileId(level, int((SITE[0] + 180) / size), int((SITE[1] + 90) / size)), raise_it)
    assert "joins" in checks_failed(tmp_path / "out", folder / "site.tif", settings)
    cooked, total = again()
    assert 0 < cooked < total
    again("new")
    assert (tmp_path / "out/layer.json").read_text() == (tmp_path / "new/layer.json").read_text()


def test_verify_finds_a_step_at_a_join(folder, tmp_path):
    def lift_border(tile):
        along = np.where(tile.u % QUANT_MAX == 0, tile.v, tile.u)
        on_border = ((tile.u % QUANT_MAX == 0) | (tile.v % QUANT_MAX == 0)) & (along % QUANT_MAX != 0)
        tile.height[on_border & (tile.height > 9) & (tile.height < QUANT_MAX - 9)] += 4

    settings = settings_for(folder / "ours")
    site = Tileset(cook(folder / "site.tif", tmp_path, settings=settings, **FAST))
    edit_tile(tmp_path, next(site.tiles(9)), lift_border)
    assert checks_failed(tmp_path, folder / "site.tif", settings) == {"joins"}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda base: (base / "layer.json").unlink(), "has no layer.json"),
        (lambda base: (base / "0/1/0.terrain").unlink(), "tile 0/1/0: is listed, but its file is missing"),
        (lambda base: (base / "0/1/0.terrain").write_text("<html>"), "tile 0/1/0: truncated"),
        (lambda base: (base / "UNFINISHED").touch(), "unfinished"),
        (lambda base: edit_layer(base, lambda layer: layer.update(projection="EPSG:3857")), "EPSG:4326"),
        (lambda base: edit_layer(base, lambda layer: layer.update(parentUrl="..")), "parentUrl"),
        (lambda base: edit_layer(base, lambda layer: layer.update(scheme="slippyMap")), "leave out"),
        (lambda base: edit_layer(base, lambda layer: layer.pop("available")), "does not list both"),
    ],
)
def test_a_base_that_will_not_do(folder, tmp_path, damage, cause):
    damage(base := shutil.copytree(folder / "ours", tmp_path / "base"))
    (report,) = build([folder / "site.tif"], tmp_path / "out", settings=settings_for(base), **FAST).assets
    assert cause in report.error and str(base) in report.error


def test_a_build_does_not_replace_its_base(folder, tmp_path):
    base = shutil.copytree(folder / "ours", tmp_path / "base")
    before = json.loads((base / "layer.json").read_text())
    (report,) = build([folder / "site.tif"], base, settings=settings_for(base), **FAST).assets
    assert "holds tiles.base" in report.error and json.loads((base / "layer.json").read_text()) == before


def test_check_opens_the_base(cli, folder, tmp_path):
    result = cli("check", folder / "site.tif", "--set", f"tiles.base={tmp_path.as_posix()}")
    assert result.status and "has no layer.json" in result.out + result.err


def test_a_parent_needs_a_base(folder, tmp_path):
    (report,) = build([folder / "site.tif"], tmp_path, settings=["tiles.parent_url=../base/"]).assets
    assert "needs `base`" in report.error


def test_a_note_when_the_datums_differ(folder, tmp_path):
    (report,) = build(
        [folder / "site.tif"], tmp_path, settings=settings_for(folder / "ours")[1:], **FAST
    ).assets
    assert any("m above tiles.base" in note for note in report.notes)
