"""Each check fails on a tileset that is damaged in that one way, and no other check does."""

import json
import struct

import numpy as np
import pytest
from PIL import Image

from cook.api.verify import verify
from cook.runtime.tileset import Tileset
from cook.tiling import QUANT_MAX, TileId
from cook.tiling.base import WGS84
from cook.verify.topology import HalfEdges
from formats import quantized_mesh as qm
from tests.verify.support import (
    cook,
    edit_layer,
    edit_row,
    edit_rows,
    edit_tile,
    inner_vertices,
    middle_tile,
    remove_tile,
    renumber,
    write_asset,
)


def found(report):
    return {(finding.tile, finding.check) for finding in report.findings}


def failed(report):
    return {finding.check for finding in report.findings}


@pytest.mark.parametrize("kind", ["plain", "lined", "holed", "paved", "painted", "globe"])
def test_a_sound_tileset_passes(cooked, kind):
    source, folder = cooked(kind)
    assert verify(folder).findings == []
    report = verify(folder, source)
    assert report.findings == []
    assert all(0 <= level.rms <= level.error <= level.bound for level in report.tilesets[0].levels)


def swap_two_vertices(tile):
    renumber(tile, np.r_[0, 1, 2, 4, 3, 5 : len(tile.u)])


def turn_a_triangle_over(tile):
    tile.triangles[-1] = tile.triangles[-1, ::-1]
    renumber(tile)


def inner_triangle(tile):
    return np.flatnonzero((HalfEdges(tile).twins.reshape(-1, 3) >= 0).all(axis=1))[0]


def drop_a_triangle(tile):
    tile.triangles = np.delete(tile.triangles, inner_triangle(tile), axis=0)
    renumber(tile)


def repeat_a_triangle(tile):
    tile.triangles = np.vstack([tile.triangles, tile.triangles[inner_triangle(tile)]])


def shorten_an_edge_list(tile):
    tile.edges = (tile.edges[0][1:], *tile.edges[1:])


def list_an_inner_vertex(tile):
    tile.edges = (*tile.edges[:3], np.append(tile.edges[3], inner_vertices(tile)[0]))


def flip_an_edge(tile):
    """The first that leaves a sound mesh with one more edge that is not Delaunay."""
    before, sound = HalfEdges(tile), tile.triangles
    constrained = len(before.not_delaunay())
    for edge in np.flatnonzero(before.twins >= 0):
        (near, i), (far, j) = divmod(edge, 3), divmod(before.twins[edge], 3)
        (a, b, c), d = np.roll(sound[near], -i), sound[far, (j + 2) % 3]
        tile.triangles = sound.copy()
        tile.triangles[[near, far]] = (a, d, c), (d, b, c)
        if (after := HalfEdges(tile)).areas.min() > 0 and len(after.not_delaunay()) > constrained:
            return renumber(tile)


def point_a_normal_down(tile):
    tile.normals = tile.normals.copy()
    vertex = inner_vertices(tile)[:1]
    tile.normals[vertex] = qm.pack_normals(-qm.unpack_normals(tile.normals[vertex]))


def drop_the_normals(tile):
    tile.normals = None


def add_metadata(tile):
    tile.metadata = b"{}"


def name_an_unknown_material(tile):
    tile.materials = np.full(len(tile.u), 2, np.uint8)


def header(**changes):
    def change_the_header(tile):
        tile.header = tile.header._replace(**{k: new(getattr(tile.header, k)) for k, new in changes.items()})

    return change_the_header


@pytest.mark.parametrize(
    ("kind", "damage", "check"),
    [
        ("plain", swap_two_vertices, "order"),
        ("plain", turn_a_triangle_over, "winding"),
        ("plain", drop_a_triangle, "coverage"),
        ("globe", drop_a_triangle, "coverage"),
        ("plain", repeat_a_triangle, "coverage"),
        ("holed", repeat_a_triangle, "coverage"),
        ("plain", shorten_an_edge_list, "edges"),
        ("plain", list_an_inner_vertex, "edges"),
        ("plain", flip_an_edge, "delaunay"),
        ("plain", point_a_normal_down, "normals"),
        ("globe", point_a_normal_down, "normals"),
        ("plain", drop_the_normals, "extensions"),
        ("globe", add_metadata, "extensions"),
        ("painted", name_an_unknown_material, "extensions"),
        ("plain", header(sphere_radius=lambda radius: 0.9 * radius), "header"),
        ("globe", header(sphere_radius=lambda radius: 0.9 * radius), "header"),
        ("plain", header(sphere_radius=lambda radius: 100 * radius), "header"),
        ("plain", header(sphere_radius=lambda _: np.nan), "header"),
        ("globe", header(centre=lambda _: (0, 0, 0)), "header"),
        ("globe", header(horizon_point=lambda _: (0, 0, 0)), "horizon"),
        ("globe", header(horizon_point=lambda point: point / np.linalg.norm(point)), "horizon"),
        ("globe", header(horizon_point=lambda point: np.array(point) * WGS84.radii), "horizon"),
    ],
)
def test_a_damaged_tile(cooked, kind, damage, check):
    _, folder = cooked(kind)
    edit_tile(folder, name := middle_tile(folder), damage)
    assert found(verify(folder)) == {(str(name), check)}


def mid_west(tile):
    """A vertex of the west edge that is no corner."""
    return next(vertex for vertex in tile.edges[0] if 0 < tile.v[vertex] < QUANT_MAX)


def raise_a_border_vertex(tile):
    tile.height[mid_west(tile)] ^= 64


def move_a_border_vertex(tile):
    tile.v[mid_west(tile)] += 1


def tilt_a_border_normal(tile):
    tile.normals = tile.normals.copy()
    tile.normals[mid_west(tile), 0] ^= 1


@pytest.mark.parametrize("kind", ["plain", "globe"])
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (raise_a_border_vertex, "a gap of"),
        (move_a_border_vertex, "2 vertices not shared"),
        (tilt_a_border_normal, "1 normal unlike"),
    ],
)
def test_an_open_seam(cooked, kind, damage, words):
    _, folder = cooked(kind)
    edit_tile(folder, name := middle_tile(folder), damage)
    seams = [finding for finding in verify(folder).findings if finding.check == "seams"]
    assert {finding.tile for finding in seams} == {str(name)}
    assert words in seams[-1].message and str(name._replace(x=name.x - 1)) in seams[-1].message


def test_the_antimeridian_is_a_seam(cooked):
    _, folder = cooked("globe")
    edit_tile(folder, TileId(0, 0, 0), tilt_a_border_normal)
    assert found(verify(folder)) == {("0/1/0", "seams")}


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data + b"\0",
        lambda data: data[:88] + struct.pack("<I", 2**32 - 1) + data[92:],
        lambda data: qm.compress(data)[:-9],
    ],
)
def test_bytes_that_are_no_tile(cooked, damage):
    source, folder = cooked("plain")
    path = Tileset(folder).path(name := middle_tile(folder))
    path.write_bytes(damage(path.read_bytes()))
    assert found(verify(folder, source)) == {(str(name), "decode")}


def test_a_tile_that_we_would_not_write(cooked):
    """It has 65,536 vertices, which CesiumJS misreads."""
    _, folder = cooked("plain")
    header = Tileset(folder).path(middle_tile(folder)).read_bytes()[:88]
    vertices, triangle = struct.pack("<I", 65536) + bytes(6 * 65536), struct.pack("<I3H", 1, 0, 0, 0)
    (folder / "lone.qm").write_bytes(data := header + vertices + triangle + bytes(16))
    assert len(qm.decode(data).u) == 65536
    assert ("lone.qm", "decode") in found(verify(folder / "lone.qm"))


def test_triangles_too_large_for_the_curve_of_the_earth(cooked):
    _, folder = cooked("globe")
    edit_rows(folder, lambda row: row if row.level else row._replace(bound=9.0, error=0.0, rms=0.0))
    edit_layer(folder, lambda layer: layer["cook"]["errors"].__setitem__(0, 9.0))
    assert found(verify(folder)) == {("0/0/0", "sag"), ("0/1/0", "sag")}


def test_a_missing_file(cooked):
    _, folder = cooked("plain")
    Tileset(folder).path(name := middle_tile(folder)).unlink()
    assert found(verify(folder)) == {(str(name), "availability")}


def test_a_file_left_over(cooked):
    _, folder = cooked("plain")
    (folder / "3/0").mkdir(parents=True)
    (folder / "3/0/0.qm").write_bytes((folder / "0/0/0.qm").read_bytes())
    assert found(verify(folder)) == {("3/0/0", "availability")}


@pytest.mark.parametrize(("kind", "name"), [("plain", TileId(1, 1, 0)), ("globe", TileId(0, 0, 0))])
def test_a_missing_parent_or_root(cooked, kind, name):
    _, folder = cooked(kind)
    remove_tile(folder, name)
    assert found(verify(folder)) == {(str(name), "availability")}


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda layer: layer.update(maxzoom=1), "availability"),
        (lambda layer: layer.pop("available"), "availability"),
        (lambda layer: layer["available"][1][0].update(endX=2), "availability"),
        (lambda layer: layer["cook"]["errors"].pop(), "manifest"),
        (lambda layer: layer["cook"]["errors"].reverse(), "manifest"),
    ],
)
def test_a_wrong_layer_json(cooked, change, check):
    _, folder = cooked("plain")
    edit_layer(folder, change)
    assert found(verify(folder)) == {("layer.json", check)}


@pytest.mark.parametrize(
    ("cells", "check"),
    [
        ({"sha256": "0" * 64}, "hash"),
        ({"triangles": 1}, "manifest"),
        ({"bytes": 1}, "manifest"),
        ({"error": 0.2}, "manifest"),
        ({"rms": 0.2}, "manifest"),
    ],
)
def test_a_wrong_row(cooked, cells, check):
    _, folder = cooked("plain")
    edit_row(folder, name := middle_tile(folder), **cells)
    assert found(verify(folder)) == {(str(name), check)}


def test_a_manifest_without_a_row_or_without_sense(cooked):
    _, folder = cooked("plain")
    name = middle_tile(folder)
    edit_rows(folder, lambda row: None if row[:3] == name else row)
    assert found(verify(folder)) == {(str(name), "manifest")}
    (folder / "manifest.parquet").write_bytes(b"PAR1")
    assert found(verify(folder)) == {("manifest.parquet", "manifest")}


@pytest.mark.parametrize("first", [False, True])
def test_an_unfinished_commit(cooked, first):
    _, folder = cooked("plain")
    (folder / "UNFINISHED").touch()
    if first:
        (folder / "layer.json").unlink()
    assert found(verify(folder)) == {("UNFINISHED", "commit")}


def test_weights_that_do_not_add_up(cooked):
    _, folder = cooked("painted")
    [path] = Tileset(folder).splat_paths(name := middle_tile(folder))
    pixels = np.array(Image.open(path))
    pixels[3, 5, 0] ^= 1
    Image.fromarray(pixels).save(path)
    _, finding = verify(folder).findings  # The first is of its hash.
    assert (finding.tile, finding.check) == (str(name), "splats") and "column 5, row 3" in finding.message
    path.unlink()
    assert found(verify(folder)) == {(str(name), "splats")}


# What only the source can show.


@pytest.mark.parametrize("kind", ["plain", "globe"])
def test_a_vertex_at_the_wrong_height(cooked, kind):
    def move(tile):
        inner = inner_vertices(tile)
        tile.height[inner[tile.height[inner].argmax()]] ^= 8192  # The highest is on the data.
        tile.header = tile.header._replace(sphere_radius=1.5 * tile.header.sphere_radius)
        tile.header = tile.header._replace(horizon_point=np.multiply(tile.header.horizon_point, 1.1))

    source, folder = cooked(kind)
    edit_tile(folder, name := middle_tile(folder), move)
    assert verify(folder).ok
    report = verify(folder, source)
    assert {(str(name), "error"), (str(name), "spikes")} <= found(report)
    assert {finding.tile for finding in report.findings} == {str(name)}


def test_one_sample_is_missed_on_no_level(cooked, tmp_path):
    source, folder = cooked("plain")
    grid = json.loads((source / "terrain.json").read_text())
    grid["heights"][41 * 65 + 23] += 100
    (tmp_path / "spiked.json").write_text(json.dumps(grid))
    report = verify(folder, tmp_path / "spiked.json")
    findings = [one for one in report.findings if one.check == "error"]
    assert [finding.tile for finding in findings] == ["0/0/0", "1/0/0", "2/1/1"]
    assert all("at 23.000,41.000" in one.message and abs(one.figure - 100) <= 0.4 for one in findings)


def test_a_manifest_that_understates_the_error(cooked):
    source, folder = cooked("plain")
    edit_row(folder, name := middle_tile(folder), error=0.001, rms=0.001)
    assert found(verify(folder, source)) == {(str(name), "error")}


@pytest.mark.parametrize("kind", ["plain", "globe"])
def test_a_tile_that_was_never_cooked(cooked, kind):
    source, folder = cooked(kind)
    remove_tile(folder, name := middle_tile(folder))
    assert failed(verify(folder)) == {"cliffs"}
    assert found(verify(folder, source)) - found(verify(folder)) >= {(str(name), "uncovered")}


def test_a_breakline_that_is_not_in_the_mesh(cooked):
    report = verify(cooked("plain").folder, cooked("lined", "other").source)
    assert failed(report) == {"breaklines"}
    assert {finding.tile[0] for finding in report.findings} == {"1", "2"}
    assert "[[breaklines]] 1" in report.findings[0].message


def test_edges_that_no_breakline_explains(cooked):
    assert failed(verify(cooked("lined").folder, cooked("plain", "other").source)) == {"delaunay"}


def test_a_hole_that_is_covered(cooked):
    assert failed(verify(cooked("plain").folder, cooked("holed", "other").source)) == {"holes"}


def test_a_hole_where_there_is_ground(cooked):
    checks = failed(verify(cooked("holed").folder, cooked("plain", "other").source))
    assert checks - {"delaunay"} == {"holes", "uncovered"}


def test_a_bed_a_little_too_low(cooked, tmp_path):
    source, folder = cooked("paved")
    (tmp_path / "lift.toml").write_text('[[steps]]\ntool = "raise"\namount = 0.02\n')
    edit_rows(folder, lambda row: row._replace(bound=1.0, error=1.0))
    edit_layer(folder, lambda layer: layer["cook"].update(errors=[1.0] * 3))
    assert failed(verify(folder, source, recipe=tmp_path / "lift.toml")) == {"beds"}


def test_a_junction_that_is_true_only_along_its_lines(tmp_path, monkeypatch):
    monkeypatch.setattr("cook.meshing.misses.GroundErrors.beds", lambda _: None)
    lines = [[5, 20, 4], [60, 20, 15]], [[30, 20, 9], [36, 60, 9]]
    steps = "".join(f'[[steps]]\ntool = "corridor"\npoints = {line}\nwidth = 8\n' for line in lines)
    source = write_asset(tmp_path / "Hills.terrain", steps)
    report = verify(cook(source, tmp_path / "out", effort="fast"), source)
    assert failed(report) == {"beds"} and "points off the ground" in report.findings[0].message


def test_a_zone_that_was_not_refined(cooked, tmp_path):
    source, folder = cooked("plain")
    zone = '[[refine]]\ntarget = { mode = "rect", x0 = 18, z0 = 34, x1 = 30, z1 = 46 }\nmax_error = 0.02\n'
    (tmp_path / "zone.toml").write_text(zone)
    assert found(verify(folder, source, recipe=tmp_path / "zone.toml")) == {("2/1/1", "refine")}


@pytest.mark.parametrize("kind", ["plain", "lined", "holed", "paved", "globe"])
def test_triangle_agrees_until_an_edge_is_flipped(cooked, kind):
    pytest.importorskip("triangle")
    source, folder = cooked(kind)
    report = verify(folder, source, cross_check=True)
    assert report.findings == [] and "cross-check" in report.tilesets[0].checks
    edit_tile(folder, name := middle_tile(folder), flip_an_edge)
    assert {(str(name), "cross-check"), (str(name), "delaunay")} <= found(
        verify(folder, source, cross_check=True)
    )
