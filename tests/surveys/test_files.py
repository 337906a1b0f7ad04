"""Each kind of survey file gives the ground that it describes."""

import zipfile

import ezdxf
import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely

from cook.errors import InputError
from cook.inputs import Inputs
from cook.recipe.discover import find_assets
from tests.surveys.files import (
    SITE,
    UTM,
    Opened,
    ordered,
    ring,
    save_features,
    save_landxml,
    save_las,
    save_terraces,
    scattered,
    square,
    surface_xml,
    terraces,
)

POINTS = scattered(900, 30)
PAD = terraces((40, 100), (30, 105))


@pytest.mark.parametrize("version", ["1.2", "1.4"])
def test_a_cloud_gives_its_ground_and_water(version, tmp_path):
    classes, withheld = np.resize([2, 9, 1, 7, 2, 6], 900), np.arange(900) % 6 == 4
    path = save_las(tmp_path / "a.laz", POINTS, classes, withheld=withheld, version=version)
    assert Opened(path).samples() == pytest.approx(ordered(POINTS[np.arange(900) % 6 < 2]))
    assert Opened(path, classes=6).samples() == pytest.approx(ordered(POINTS[5::6]))
    with pytest.raises(InputError, match="class 7 is noise"):
        Opened(path, classes=[2, 7])


def test_a_cloud_with_no_ground_is_refused_by_name(tmp_path):
    raw = save_las(tmp_path / "raw.laz", POINTS, np.resize([1, 7], 900))
    with pytest.raises(InputError, match=r"raw.laz: has no point of ground.*classes = \[1\]"):
        Opened(save_las(tmp_path / "good.laz", POINTS), raw)


@pytest.mark.parametrize("name", ["cut.las", "cut.laz"])
def test_a_cloud_that_is_cut_short_is_refused(name, tmp_path):
    path = save_las(tmp_path / name, POINTS)
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(InputError, match=f"{name}: .*cut short"):
        Opened(path)


@pytest.mark.parametrize(
    ("crs", "metres"), [("EPSG:2992", 0.3048), ("EPSG:2992+5703", 1), ("EPSG:32632+6360", 0.3048006)]
)
def test_a_clouds_heights_are_in_the_unit_of_its_crs(crs, metres, tmp_path):
    path = save_las(tmp_path / "a.laz", POINTS, crs=crs)
    assert Opened(path).at(*POINTS.T[:2]) == pytest.approx(POINTS[:, 2] * metres)
    assert Opened(path, units="m").at(*POINTS.T[:2]) == pytest.approx(POINTS[:, 2])


def test_a_survey_is_moved_and_scaled(tmp_path):
    site = Opened(save_las(tmp_path / "a.laz", POINTS), offset=[7, 9], height_scale=2, height_offset=1)
    assert site.samples() == pytest.approx(ordered(POINTS * (1, 1, 2) + (7, 9, 1)))


def test_folders_and_archives_of_surveys_are_found(tmp_path):
    for name in ("clouds", "designs"):
        (tmp_path / name).mkdir()
    cloud, design = (
        save_las(tmp_path / "clouds/a.laz", POINTS),
        save_terraces(tmp_path / "designs/a.xml", (9, 1)),
    )
    save_features(tmp_path / "clouds/index.geojson", ("Polygon", [ring(9)], {}))
    (tmp_path / "designs/notes.xml").write_text("<notes/>", encoding="utf-8")
    assert [find_assets([path.parent], Inputs())[0].paths for path in (cloud, design)] == [
        (cloud,),
        (design,),
    ]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(cloud, "a.laz")
    assert Opened(tmp_path / "a.zip").samples() == pytest.approx(ordered(POINTS))


def test_landxml_gives_its_own_visible_faces(tmp_path):
    points = np.array([[0, 0, 0], [100, 0, 0], [50, 5, 9], [50, -5, 9], [50, 60, 0]], float)
    faces = [(0, 1, 2), (0, 1, 3), (0, 2, 4)]  # Not the Delaunay ones.
    site = Opened(save_landxml(tmp_path / "a.xml", surface_xml("a", points, faces, invisible=[2])))
    assert site.at(50, [0, 2.5, -5]) == pytest.approx([0, 4.5, 9])
    assert np.isnan(site.at(40, 30))


def test_landxml_has_units_and_a_choice_of_surfaces(tmp_path):
    surfaces = surface_xml("old", *terraces((40, 10))), surface_xml("new ground", *PAD)
    path = save_landxml(tmp_path / "a.xml", *surfaces, units='<Imperial linearUnit="foot"/>', epsg=2992)
    with pytest.raises(InputError, match=r'several surfaces.*"old", "new ground"'):
        Opened(path)
    assert Opened(path, surface="new ground").at(50, 50) == pytest.approx(105 * 0.3048)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_landxml_is_read_in_any_encoding(encoding, tmp_path):
    path = save_landxml(tmp_path / "a.xml", surface_xml("Höhe", *PAD))
    path.write_bytes(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))
    assert Opened(path, surface="Höhe").at(50, 50) == pytest.approx(105)


def test_overlapping_faces_are_refused_by_number(tmp_path):
    points, faces = terraces((40, 100))
    more = np.vstack([points, square(5, 103, middle=25) + np.array([30, 0, 0])])
    with pytest.raises(InputError, match=r"a.xml: face 1 and face 3 overlap at 5000"):
        Opened(save_landxml(tmp_path / "a.xml", surface_xml("a", more, [*faces, (4, 5, 6)])))
    assert Opened(save_landxml(tmp_path / "a.xml", surface_xml("a", points, faces * 2))).at(50, 50) == 100


def test_dxf_gives_its_faces(tmp_path):
    drawing, (points, faces) = ezdxf.new(), PAD
    for face in faces:
        drawing.modelspace().add_3dface((points + SITE)[list(face)].tolist())
    drawing.saveas(tmp_path / "a.dxf")
    assert Opened(tmp_path / "a.dxf", crs=UTM).at([15, 50], 50) == pytest.approx([102.5, 105])


def test_dxf_gives_its_contours_and_points_but_not_its_frame(tmp_path):
    drawing = ezdxf.new()
    space = drawing.modelspace()
    for radius, height in ((80, 10), (50, 20)):
        space.add_lwpolyline(
            (ring(radius) + SITE[:2]).tolist(), dxfattribs={"elevation": height, "layer": "C"}
        )
    space.add_point((SITE + np.array([100, 100, 27])).tolist(), dxfattribs={"layer": "SPOT"})
    space.add_line(SITE.tolist(), (SITE + np.array([200, 200, 0])).tolist(), dxfattribs={"layer": "FRAME"})
    drawing.saveas(path := tmp_path / "a.dxf")
    assert Opened(path, crs=UTM).at([100, 150, 180], 100) == pytest.approx([27, 20, 10])
    assert Opened(path, crs=UTM, file_layer="C").at(100, 100) == pytest.approx(20)


def test_files_of_unlike_formats_and_crs_make_one_surface(tmp_path):
    lines = shapely.to_wkb([shapely.LineString(ring(radius) + SITE[:2]) for radius in (80, 50)])
    pyogrio.raw.write(
        tmp_path / "a.gpkg", lines, [np.array([10.0, 20.0])], ["HOYDE"], geometry_type="LineString", crs=UTM
    )
    degrees = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform(*(SITE[:2] + 100))
    save_features(tmp_path / "b.geojson", ("Point", np.array([*degrees, 27]) - SITE, {"HOYDE": 27}), crs=None)
    (tmp_path / "c.csv").write_text("id,N,E,Z\n1,5000100,500120,24\n2,5000121,500100,23\n", encoding="utf-8")
    paths = [tmp_path / name for name in ("a.gpkg", "b.geojson", "c.csv")]
    with pytest.raises(InputError, match=r"a.gpkg: its geometry has no heights; name one of HOYDE"):
        Opened(*paths)
    site = Opened(*paths, height_property="HOYDE")
    assert site.at([100, 120, 150], 100) == pytest.approx([27, 24, 20], abs=1e-3)


def test_a_table_of_scattered_points_is_a_survey(tmp_path):
    np.savetxt(path := tmp_path / "a.xyz", np.vstack([POINTS + SITE, SITE + np.array([5, 5, -9999])]), "%.3f")
    assert Opened(path, crs=UTM).samples() == pytest.approx(ordered(POINTS))
    game = Opened(path)
    assert "states no CRS" in game.workspace.warnings[0]
    assert game.samples()[:, 1].max() < -2 * SITE[1] + 1e-6


def test_degrees_are_not_taken_for_metres(tmp_path):
    degrees = np.column_stack(
        pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform(*(POINTS + SITE).T)
    )
    np.savetxt(table := tmp_path / "a.xyz", degrees, "%.10f")
    with pytest.raises(InputError, match="looks like degrees"):
        Opened(table)
    save_features(spots := tmp_path / "a.geojson", ("MultiPoint", degrees - SITE, {}), crs=None)
    cloud = save_las(tmp_path / "a.laz", np.add(POINTS, (30, 0, 0)), crs=None)
    assert Opened(cloud, spots, crs=UTM).at(*POINTS.T[:2]) == pytest.approx(POINTS[:, 2], abs=0.01)
