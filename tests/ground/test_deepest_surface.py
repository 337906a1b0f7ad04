"""The ground between and beyond the samples, on seeded terrains."""

import json

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from cook.api.build import build
from cook.lod import quadtree
from formats import manifest
from tests.ground.judge import Tiles, from_degrees, to_degrees
from tests.pipeline import support
from tests.pipeline.support import heights, write_asset, write_dem

UTM, EAST, NORTH = "EPSG:32632", 500_000, 5_100_000


def cook(source, output, settings=(), **options):
    """With no geoid, so that the heights and the base are those that a test gives."""
    return support.cook(source, output, settings=[*settings, "source.height_offset=0"], **options)


def findings(output, source):
    return support.findings(output, source, settings=["source.height_offset=0"])


def sheet(path, grid, cell=30, east=EAST, north=NORTH):
    """A DEM whose first sample is at `east`, `north`."""
    return write_dem(path, grid, east, north, cell, UTM)


def recipe(folder, *sources, more=""):
    tables = "".join(f'[[source]]\nfiles = ["{name}"]\n{keys}\n' for name, keys in sources)
    (folder / "r.toml").write_text(tables + more)
    return folder / "r.toml"


def rows(output):
    return manifest.decode((output / "manifest.parquet").read_bytes())


def around(random, size, furthest):
    """Points outside a square sheet, from a metre to `furthest` away, and their distances from it."""
    angle, out = random.uniform(0, 2 * np.pi, 3000), np.geomspace(1, furthest, 3000)
    x, y = (
        np.array([np.cos(angle), np.sin(angle)])
        / np.abs([np.cos(angle), np.sin(angle)]).max(axis=0)
        * (size / 2 + out)
    )
    distance = np.hypot(*np.maximum(np.abs([x, y]) - size / 2, 0))
    return *to_degrees(UTM, EAST + size / 2 + x, NORTH - size / 2 + y), distance / 0.9996


@pytest.mark.parametrize(("height", "base", "effort"), [(120, 0, "balanced"), (-60, 25, "fast")])
def test_level_data_slopes_at_one_in_four_to_the_base(tmp_path, height, base, effort):
    dem = sheet(tmp_path / "a.tif", np.full((21, 21), height), cell=5)
    cook(dem, tmp_path / "out", effort=effort, settings=[f"tiles.base_height={base}"])
    x, y, distance = around(np.random.default_rng(1), 100, 400_000)
    expected = base + np.sign(height - base) * np.maximum(abs(height - base) - distance / 4, 0)
    slack = np.where(distance < 1.5 * 4 * abs(height - base), distance / 16, 0)  # None well beyond the foot.
    assert (np.abs(Tiles(tmp_path / "out").deepest(x, y) - expected) <= 0.5 + slack).all()
    assert findings(tmp_path / "out", dem) == []


@pytest.mark.parametrize("seed", range(3))
def test_uneven_data_stays_under_its_slope_and_has_no_cliff(tmp_path, seed):
    grid = 300 * (seed - 1) + 25 * heights(("hills", "cliffs", "noise")[seed], 41, 41, seed)
    dem = sheet(tmp_path / "a.tif", grid)
    cook(dem, tmp_path / "out", effort=("fast", "balanced", "best")[seed], settings=["tiles.tile_cells=32"])
    tiles, (x, y, distance) = Tiles(tmp_path / "out"), around(np.random.default_rng(seed), 1200, 400_000)
    found, rim = tiles.deepest(x, y), np.concatenate([grid[[0, -1]], grid.T[[0, -1]]])
    lowest, highest = (np.sign(h) * np.maximum(abs(h) - distance / 4, 0) for h in (rim.min(), rim.max()))
    slack = 3 + np.where(distance < 1.5 * 4 * np.abs(rim).max(), distance / 16, 0)
    assert (found >= lowest - slack).all() and (found <= highest + slack).all()
    assert tiles.highest_cliff() <= 3
    assert len(tiles.ids) % 4 == 2, "two roots, and children in fours"


@pytest.mark.parametrize(("seed", "tiling"), [(0, "globe"), (1, "globe"), (2, "local")])
def test_no_cliff_where_the_depth_changes(tmp_path, seed, tiling):
    random, base = np.random.default_rng(seed), 200 + 40 * heights("hills", 33, 33, seed)
    sheet(tmp_path / "base.tif", base, cell=90)
    east, south = random.uniform(500, 2000, 2)
    sheet(tmp_path / "fine.tif", 230 + heights("hills", 30, 30, seed), 2, EAST + east, NORTH - south)
    source = recipe(
        tmp_path,
        ("base.tif", "max_error = 4"),
        ("fine.tif", "tile_cells = 32"),
        more="[tiles]\ntile_cells = 16",
    )
    report = cook(source, tmp_path / "out", tiling=tiling, effort="fast")
    assert any(
        "fine.tif meets the source under it in a wall" in note and "`blend`" in note for note in report.notes
    )
    assert len({level for level, _, _ in Tiles(tmp_path / "out").leaves}) > 3
    assert Tiles(tmp_path / "out").highest_cliff() <= 4
    assert findings(tmp_path / "out", source) == []


@pytest.mark.parametrize(("tiling", "peak"), [("globe", 60), ("local", -60)])
def test_a_coarse_source_may_rise_toward_a_sample_that_a_finer_one_hides(tmp_path, tiling, peak):
    base = np.zeros((41, 41))
    base[20, 20] = peak
    sheet(tmp_path / "base.tif", base, cell=20)
    sheet(tmp_path / "fine.tif", np.zeros((16, 16)), 2, EAST + 397, NORTH - 397)
    source = recipe(tmp_path, ("base.tif", ""), ("fine.tif", ""), more="[tiles]\ntile_cells = 256")
    report = cook(source, tmp_path / "out", tiling=tiling, max_error=0.5, effort="fast")
    x, y = np.array([EAST + 385.0]), np.array([NORTH - 400.0])
    found = Tiles(tmp_path / "out").deepest(*(to_degrees(UTM, x, y) if tiling == "globe" else (x, y)))
    assert found == pytest.approx(peak * 5 / 20, abs=1)
    assert report.triangles < 30_000 and findings(tmp_path / "out", source) == []


def test_unlike_levels_climb_a_step_between_sources_alike(tmp_path):
    cell = 180 / 2**21  # The fine sheet's west side is on the border of a coarse tile.
    write_dem(tmp_path / "base.tif", np.full((40, 40), 50), 11.25 - 30 * cell, 45 + 30 * cell, 3 * cell)
    write_dem(tmp_path / "fine.tif", np.zeros((50, 20)), 11.25, 45 - 9 * cell, cell)
    source = recipe(tmp_path, ("base.tif", ""), ("fine.tif", "tile_cells = 64"))
    cook(source, tmp_path / "out", max_error=0.5, effort="fast")
    assert findings(tmp_path / "out", source) == []


def test_a_blend_leaves_no_wall_to_note(tmp_path):
    sheet(tmp_path / "base.tif", np.full((9, 9), 3), cell=90)
    sheet(tmp_path / "fine.tif", np.full((30, 30), 9), 2, EAST + 301, NORTH - 301)
    assert (
        cook(
            recipe(tmp_path, ("base.tif", ""), ("fine.tif", "blend = 20")), tmp_path / "out", tiling="local"
        ).notes
        == []
    )


def test_a_world_base_keeps_its_mountains_in_tiles_of_moderate_size(tmp_path):
    grid = np.zeros((45, 90))
    grid[11, 47] = 3000
    report = cook(write_dem(tmp_path / "a.tif", grid, -178, 88, 4), tmp_path / "out", effort="fast")
    assert report.levels[-1].bound == 100 and report.notes == []
    assert Tiles(tmp_path / "out").deepest(np.array([10.0]), np.array([44.0])) == pytest.approx(3000, abs=100)
    assert max(row.vertices for row in rows(tmp_path / "out")) <= 65_000


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("effort", ["fast", "balanced", "best"])
def test_the_bound_holds_along_the_boundary_and_at_every_vertex(tmp_path, seed, effort):
    def is_on_data(row, column):
        inside = (np.minimum(row, column) >= 0) & (np.maximum(row, column) <= 39)
        return inside & ((row >= 12) | (column >= 15))

    def ground(row, column):
        heights = map_coordinates(np.nan_to_num(grid.astype("f4")), [row, column], float, 1)
        return np.where(is_on_data(row, column), heights, np.nan)

    def assert_holds(row, column, height):
        """A point that is no sample is also allowed the ground's relief within one unit of u and v."""
        unit = 111_200 * 180 / 2**level / 32767  # Metres of v.
        down, across = unit / 10, unit / 10 * np.cos(np.radians(46))
        nearby = [ground(row + i * down, column + j * across) for i in (-1, 0, 1) for j in (-1, 0, 1)]
        slope_outside = np.isnan(nearby).any(axis=0) * unit / 4
        relief = np.nanmax(nearby, axis=0) - np.nanmin(nearby, axis=0) + slope_outside
        assert row.size > 300 and (np.abs(height - ground(row, column)) <= 1.0001 + relief).all()

    grid = 20 + 6 * heights("hills", 40, 40, seed) + 2 * heights("noise", 40, 40, seed)
    grid[:12, :15] = np.nan
    cook(sheet(tmp_path / "a.tif", grid, 10), tmp_path / "out", effort=effort, max_error=1)
    tiles = Tiles(tmp_path / "out")
    level = tiles.leaves[-1][0]

    ring = np.array([(0, 15), (0, 39), (39, 39), (39, 0), (12, 0), (12, 15), (0, 15)])
    row, column = (np.interp(np.linspace(0, 6, 5000), range(7), each) for each in ring.T)
    assert_holds(row, column, tiles.deepest(*to_degrees(UTM, EAST + 10 * column, NORTH - 10 * row)))

    x, y, height = np.vstack([tiles.mesh(tile)[0] for tile in tiles.leaves if tile[0] == level]).T
    column, row = (np.array(from_degrees(UTM, x, y)) - [[EAST], [NORTH]]) / [[10], [-10]]
    on_data = is_on_data(row, column)
    assert_holds(row[on_data], column[on_data], height[on_data])


@pytest.mark.parametrize("max_level", [8, 11, 14])
@pytest.mark.parametrize(("size", "block"), [(20, 2), (90, 5)], ids=["narrow steps", "wide terraces"])
def test_the_boundary_holds_where_cliffs_cross_it_in_a_shallow_pyramid(tmp_path, size, block, max_level):
    random = np.random.default_rng(0)
    grid = np.kron(random.integers(0, 3, (50, 50)), np.full((block, block), 90.0))[:size, :size]
    dem = sheet(tmp_path / "a.tif", 700 + grid + random.normal(0, 1, grid.shape), 1, EAST + 120_000)
    cook(dem, tmp_path / "out", max_level=max_level)
    assert findings(tmp_path / "out", dem) == []


def test_the_ground_slopes_from_a_row_of_samples_and_from_a_single_one(tmp_path):
    grid = np.full((41, 41), np.nan)
    grid[:5, :5] = grid[2, :] = grid[35, 20] = 60
    dem = sheet(tmp_path / "a.tif", grid, 10)
    cook(dem, tmp_path / "out", effort="fast")
    east, south = np.random.default_rng(0).uniform((150, -100), (400, 600), (3000, 2)).T
    distance = np.minimum(np.abs(south - 20), np.hypot(east - 200, south - 350)) / 0.9996
    found = Tiles(tmp_path / "out").deepest(*to_degrees(UTM, EAST + east, NORTH - south))
    scallop = 10 / 2 / 4  # Between two samples of the row, the nearest is up to half a cell further.
    assert (np.abs(found - np.maximum(60 - distance / 4, 0)) <= 1 + scallop + distance / 16).all()
    assert findings(tmp_path / "out", dem) == []


# The grid's shape and size, its base and scale, its place, the effort and the bound.
AWKWARD_PLACES = {
    "hills at a tile's corner": (
        "hills",
        (320, 216),
        700,
        1,
        (11.25, 45.0, 180 / 2**20),
        "balanced",
        0.1,
    ),
    "noise far north": ("noise", (302, 269), 0, 5, (255_626.79, -1.2e6, 10, "EPSG:3413"), "fast", 0.5),
    "cliffs between two rows of v": ("cliffs", (73, 221), 700, 1, (11.25, 45.0, 180 / 2**24), "fast", 0.1),
    "a high strip far north": ("spike", (318, 37), 700, 11, (-37_788.44, -1.2e6, 30, "EPSG:3413"), "fast", 1),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", AWKWARD_PLACES)
def test_the_ground_holds_in_awkward_places(tmp_path, case):
    shape, size, base, scale, place, effort, bound = AWKWARD_PLACES[case]
    dem = write_dem(tmp_path / "a.tif", base + scale * heights(shape, *size), *place)
    cook(dem, tmp_path / "out", effort=effort, max_error=bound)
    assert findings(tmp_path / "out", dem) == []


@pytest.mark.parametrize("west", [11.25, -180 + 1e-7])
def test_no_cliff_where_steep_data_ends_on_the_border_of_a_coarse_tile(tmp_path, west):
    dem = write_dem(tmp_path / "a.tif", 100 + 8 * heights("hills", 60, 60), west, 45.0, 180 / 2**24)
    cook(dem, tmp_path / "out", effort="fast", max_error=10)
    assert Tiles(tmp_path / "out").highest_cliff() <= 10
    assert findings(tmp_path / "out", dem) == []


@pytest.mark.slow
def test_an_edge_follows_the_falloff_where_its_band_leaves_the_base(tmp_path):
    grid = 700 + 10**0.7 * heights("hills", 312, 213, 7)
    dem = write_dem(tmp_path / "a.tif", grid, -359701, -1.2e6, 10, "EPSG:3413")
    cook(dem, tmp_path / "out", max_error=0.5)
    assert findings(tmp_path / "out", dem) == []


@pytest.mark.parametrize("tiling", ["local", "globe"])
def test_a_breakline_may_cross_a_step_between_sources(tmp_path, tiling):
    sheet(tmp_path / "base.tif", 5 + heights("hills", 20, 20) / 4, cell=10)
    sheet(tmp_path / "fine.tif", np.full((30, 30), 35), 2, EAST + 61, NORTH - 61)
    line = np.array([(EAST + 10, NORTH - 70), (EAST + 180, NORTH - 110)])
    source = recipe(
        tmp_path, ("base.tif", ""), ("fine.tif", ""), more=f"[[breaklines]]\npoints = {line.tolist()}"
    )
    cook(source, tmp_path / "out", tiling=tiling, max_error=0.2, effort="fast")
    assert findings(tmp_path / "out", source) == []
    x, y = (line[0] + np.linspace(51.01 / 170, 108.99 / 170, 200)[:, None] * (line[1] - line[0])).T
    assert Tiles(tmp_path / "out").deepest(
        *(to_degrees(UTM, x, y) if tiling == "globe" else (x, y))
    ) == pytest.approx(35, abs=0.2)


def test_sheets_that_abut_have_no_groove_between_them(tmp_path):
    sheet(tmp_path / "a.tif", np.full((12, 12), 20), cell=10)
    sheet(tmp_path / "b.tif", np.full((12, 12), 20), 10, EAST + 119.5, NORTH - 3)
    cook([tmp_path / "a.tif", tmp_path / "b.tif"], tmp_path / "out", max_error=0.2, effort="fast")
    x, y = np.mgrid[105:125:0.5, 20:90:7].reshape(2, -1)
    assert Tiles(tmp_path / "out").deepest(*to_degrees(UTM, EAST + x, NORTH - y)) == pytest.approx(
        20, abs=0.2
    )


def test_a_refusal_names_its_cause_and_the_source_at_fault(tmp_path):
    sheet(tmp_path / "base.tif", np.zeros((9, 9)), cell=90)
    sheet(tmp_path / "fine.tif", 900 * heights("noise", 9, 9), 2, EAST + 301, NORTH - 301)

    def error(bound):
        source = recipe(tmp_path, ("base.tif", "max_error = 50"), ("fine.tif", f"max_error = {bound}"))
        return build(source, tmp_path / "out", tiling="local", effort="fast").assets[0].error

    message = error(0.05)
    assert "16 bits move them in steps of" in message and "in the [[source]] of fine.tif fits" in message
    assert error(message.split("max_error = ")[1].split()[0]) is None


def test_steep_ground_is_not_blamed_on_the_height_step(tmp_path):
    sheet(tmp_path / "base.tif", np.zeros((9, 9)), cell=100)
    sheet(tmp_path / "fine.tif", 9 * heights("noise", 9, 9), 0.01, EAST + 330, NORTH - 330)
    source = recipe(
        tmp_path, ("base.tif", ""), ("fine.tif", "tile_cells = 4096"), more="[tiles]\ntile_cells = 4096"
    )
    error = build(source, tmp_path / "out", tiling="local", max_error=0.02, effort="fast").assets[0].error
    assert "too steep for vertices" in error and "16 bits" not in error


def test_the_rms_of_a_large_coarse_tile_is_that_of_its_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(quadtree, "PIECE", 1600)
    grid = heights("hills", 129, 129) + 0.3 * heights("noise", 129, 129)
    cook(
        write_asset(tmp_path / "a.terrain", grid, "[tiles]\ntile_cells = 16"),
        tmp_path / "out",
        max_error=0.5,
        effort="fast",
    )
    z, x = np.mgrid[:129, :129].reshape(2, -1).astype(float)
    errors = Tiles(tmp_path / "out").heights_in((0, 0, 0), x, -z) - grid.ravel()
    assert rows(tmp_path / "out")[0].rms == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["degrees", "mercator", "utm", "anchor"])
def test_the_antimeridian_is_like_any_other_meridian(tmp_path, kind):
    """One terrain on 180° and a whole number of tiles further west."""
    grid, found = 30 + 4 * heights("hills", 33, 33), []
    for middle in (180, 174.375):
        (folder := tmp_path / str(middle)).mkdir()
        crs = {"degrees": "EPSG:4326", "mercator": "EPSG:3857"}.get(
            kind, f"+proj=tmerc +lon_0={middle - 3} +datum=WGS84"
        )
        cell = 1e-4 if kind == "degrees" else 10
        x, y = (163, 160) if kind == "anchor" else from_degrees(crs, middle - 1e-9, -17)

        def points(*cells, x=x, y=y, cell=cell):
            return json.dumps([(x + cell * across, y + cell * down) for across, down in cells])

        zone = f'{{ mode = "polygon", points = {points((-4, 2), (5, 1), (0, 8))} }}'
        brush = f'{{ mode = "brush", radius = 30, points = {points((1, 3))} }}'
        more = f"""
            tiles.clip.points = {points((-14, -13), (15, -14), (13, 14), (-13, 15))}
            breaklines = [{{ points = {points((-11, 9), (12, 7))} }}]
            refine = [{{ max_error = 0.3, target = {zone} }}]
            steps = [
                {{ tool = "raise", amount = 5, target = {brush} }},
                {{ tool = "corridor", width = 8, points = {points((-10, -9), (11, -5))} }},
            ]
        """
        if kind == "anchor":
            source = write_asset(
                folder / "a.terrain", grid, f"tiles.anchor = [{middle}, -17]{more}", (10, 10)
            )
        else:
            write_dem(folder / "a.tif", grid, x - 16.3 * cell, y + 16 * cell, cell, crs)
            (source := folder / "r.toml").write_text(f'source = [{{ files = ["a.tif"] }}]{more}')
        cook(source, folder / "out", effort="fast", max_error=0.5)
        assert findings(folder / "out", source) == []
        east, north = np.mgrid[-20:20:61j, -20:20:61j].reshape(2, -1) * 1e-4
        found.append(Tiles(folder / "out").deepest(middle + east, north - 17))
    assert np.ptp(found[0]) > 20 and np.abs(found[0] - found[1]).max() < 5


@pytest.mark.slow
def test_roads_in_cuttings_cross_changes_of_depth(tmp_path):
    """The base's bound is far over that of the fine sheet's ancestors, and its beds end in walls."""
    sheet(tmp_path / "base.tif", 200 + 25 * heights("hills", 13, 13, 1), cell=90)
    sheet(tmp_path / "fine.tif", np.full((20, 20), 200), 1, EAST + 500, NORTH - 500)
    lines = (np.random.default_rng(0).uniform(0, 1080, (3, 2, 2)) * (1, -1) + (EAST, NORTH)).tolist()
    roads = "".join(f'[[steps]]\ntool = "corridor"\nwidth = 8\npoints = {line}\n' for line in lines)
    source = recipe(tmp_path, ("base.tif", ""), ("fine.tif", ""), more=roads)
    cook(source, tmp_path / "out")
    assert findings(tmp_path / "out", source) == []
