"""Each engine's figures, used as its documentation says, must put the heights where the terrain has them."""

import json

import numpy as np
import pytest
from PIL import Image

from cook.api.export import export
from cook.errors import InputError, OutputError
from tests.authoring.support import ISLAND, QUARRY
from tests.paint.support import all_weights, opened, rect, write_asset
from tests.verify.support import write_dem


def plane(x, z):
    return 7 + 0.5 * x - 0.25 * z


def pixels(path):
    return np.array(Image.open(path))


@pytest.fixture(scope="module")
def slope(tmp_path_factory):
    """A plane of 80 × 60 m from (100, −30), with cells of 2 × 3 m."""
    folder = tmp_path_factory.mktemp("slope")
    z, x = np.mgrid[-30:31:3, 100:181:2]
    np.save(folder / "a.npy", plane(x, z))
    (folder / "a.toml").write_text('[[source]]\nfiles = ["a.npy"]\nspacing = [2, 3]\noffset = [100, -30]\n')
    export(folder / "a.toml", folder / "out", landscape=True)
    description = json.loads((folder / "out/landscape.json").read_text())

    def read(engine):
        figures = description[engine]
        columns, rows = figures.get("r16_size") or [figures["resolution"]] * 2
        name = "heights.raw" if engine == "unity" else "heights.r16"
        values = np.fromfile(folder / "out" / figures["folder"] / name, "<u2")
        return figures, values.reshape(rows, columns).astype(float), *np.mgrid[:rows, :columns]

    return read, folder / "out"


def test_unity(slope):
    figures, values, row, column = slope[0]("unity")
    (width, height, length), (x, y, z) = figures["terrain_size"], figures["position"]
    assert figures["resolution"] == 65 and figures["flip_vertically"]
    expected = plane(x + column / 64 * width, -(z + row / 64 * length))
    np.testing.assert_allclose(y + values[::-1] / 65535 * height, expected, atol=1e-3)


def test_unreal(slope):
    figures, values, row, column = slope[0]("unreal")
    scale, (x, y, z) = figures["scale"], figures["location"]
    assert figures["resolution"] == 127 == figures["section_size"] * figures["components"] + 1
    expected = 100 * plane((x + column * scale[0]) / 100, (y + row * scale[1]) / 100)
    np.testing.assert_allclose(z + (values - 32768) / 65536 * 512 * scale[2], expected, atol=0.1)


def test_terrain3d(slope):
    figures, values, row, column = slope[0]("terrain3d")
    (low, high), (x, z), spacing = figures["r16_range"], figures["import_position"], figures["vertex_spacing"]
    expected = plane(x + column * spacing, z + row * spacing)
    np.testing.assert_allclose(low + values / 65535 * (high - low), expected, atol=1e-3)


def test_the_normal_map_is_east_north_up(slope):
    normals = pixels(slope[1] / "normals.png") / 127.5 - 1
    assert np.abs(normals - np.array([-0.5, -0.25, 1]) / np.hypot(1, np.hypot(0.5, 0.25))).max() < 0.005


def test_weights_are_exact_and_still_sum_to_255_when_resampled(tmp_path):
    facts = export(ISLAND, tmp_path, landscape=True)
    assert (facts["unity"]["folder"], facts["unreal"]["folder"]) == (".", "unreal")
    for layer, weights in zip(facts["layers"], all_weights(opened(ISLAND)), strict=True):
        np.testing.assert_array_equal(pixels(tmp_path / layer["image"]), weights)
        np.testing.assert_array_equal(
            pixels(tmp_path / layer["splat"])[..., "rgba".index(layer["channel"])], weights
        )
    assert (pixels(tmp_path / "unreal/splat0.png").sum(axis=2) == 255).all()


def test_holes_are_masked_and_leave_no_pit(tmp_path):
    heights = np.pad(np.full((7, 7), 5.0), 1)
    asset = write_asset(tmp_path, heights, steps=[{"tool": "hole", "target": rect(2.5, 2.5, 5.5, 3.5)}])
    export(asset, tmp_path / "out", landscape=True)
    assert np.argwhere(pixels(tmp_path / "out/holes.png")).tolist() == [[3, 3], [3, 4], [3, 5]]
    np.testing.assert_array_equal(pixels(tmp_path / "out/heights.png"), heights / 5 * 65535)


def test_the_offset_includes_the_assets_position(quarry, tmp_path):
    for path in (QUARRY, quarry):
        assert export(path, tmp_path, landscape=True)["offset"][::2] == (400 - 64, -120 - 32)


def test_a_dem_is_exported_flat_and_a_globe_tileset_is_refused(anchored, tmp_path):
    dem = write_dem(tmp_path / "dem.tif", np.eye(9), 500_000, 5_000_000, 10, "EPSG:32632")
    facts = export(dem, tmp_path / "out", landscape=True)
    assert (facts["spacing"], facts["offset"]) == ((10, 10), (500_000, 0, -5_000_000))
    assert facts["unity"]["position"] == (0, 0, -80) and "far from the origin" in facts["notes"][0]
    with pytest.raises(InputError, match="export its source"):
        export(anchored[1], tmp_path / "out", landscape=True)


def test_no_input_is_overwritten(tmp_path):
    Image.fromarray(np.eye(4, dtype=np.uint16)).save(tmp_path / "heights.png")
    (tmp_path / "a.toml").write_text(
        '[[source]]\nfiles = ["heights.png"]\nheight_range = [0, 9]\nspacing = 1\n'
    )
    with pytest.raises(OutputError, match="is an input"):
        export(tmp_path / "a.toml", tmp_path, landscape=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.toml", "heights.png"]


def level_ground(folder, samples, spacing, more=""):
    (folder / "a.toml").write_text(f"[[source]]\nsamples = {samples}\nspacing = {spacing}\n{more}")
    return folder / "a.toml"


@pytest.mark.parametrize(("spacing", "used"), [(0.1, 3.2 / 12), (4, 4), (250, 100)])
def test_terrain3d_gets_a_spacing_that_it_takes(tmp_path, spacing, used):
    facts = export(level_ground(tmp_path, 33, spacing), tmp_path / "out", landscape=True)
    figures = facts["terrain3d"]
    assert figures["vertex_spacing"] == pytest.approx(used)
    assert used * (figures["r16_size"][0] - 1) == pytest.approx(32 * spacing)
    assert any("vertex_spacing" in note for note in facts["notes"]) == (used != spacing)


def test_the_engines_limits_are_checked(tmp_path):
    far = export(level_ground(tmp_path, 33, 1, "offset = [5120, 0]"), tmp_path / "a", landscape=True)
    assert far["terrain3d"]["region_size"] == 512 and far["notes"] == []
    wide = level_ground(tmp_path, [33, 2], [4000, 100])
    assert any("--split 2" in note for note in export(wide, tmp_path / "b", landscape=True)["notes"])
    assert not any("Unity" in note for note in export(wide, tmp_path / "c", landscape=True, split=2)["notes"])


@pytest.mark.parametrize("split", [2, 3])
def test_split_tiles_share_their_edges_and_lie_side_by_side(tmp_path, split):
    z, x = np.mgrid[:33, :33]
    asset = write_asset(tmp_path, plane(x, z) + np.sin(x * z), layers=[{"name": "grass"}])
    facts = export(asset, tmp_path / "out", landscape=True, split=split, mask="slope")
    assert len(facts["tiles"]) == split**2
    west, east = (tmp_path / "out" / name for name in ("x0_y1", "x1_y1"))
    for name in ("heights.png", "normals.png", "masks/slope.png", "unreal/heights.png", "unity/normals.png"):
        np.testing.assert_array_equal(pixels(west / name)[:, -1], pixels(east / name)[:, 0])
    figures = json.loads((east / "landscape.json").read_text())
    assert figures["offset"][::2] == pytest.approx([32 / split] * 2)
    assert figures["unity"]["position"][::2] == pytest.approx([32 / split, -64 / split])
    assert figures["height_range"] == list(facts["height_range"])
