import numpy as np
import pytest

from cook.api.new import new
from cook.editing.noise import Fractal
from cook.runtime import HeightSurface
from tests.authoring.support import document_of, files_in, samples_of


def test_a_flat_asset_has_a_readme_and_passes_its_check(cli, tmp_path):
    made = cli("new", tmp_path / "a" / "Plain", "--samples", "9x5", "--spacing", "2,3", "--height", -4.5)
    folder = tmp_path / "a" / "Plain.terrain"
    grid = document_of(folder)
    assert made.status == 0 and (grid.name, grid.spacing) == ("Plain", (2, 3))
    np.testing.assert_array_equal(grid.heights, np.full((5, 9), -4.5))
    assert "9 × 5 samples" in (folder / "README.md").read_text("utf-8")
    assert cli("check", "--strict", folder).status == 0


def test_hills_follow_their_seed_and_are_those_of_the_noise_tool(tmp_path):
    hills = {"seed": 7, "amplitude": 5, "wavelength": 20}
    first, again = (new(tmp_path / name / "A", samples=33, **hills) for name in "ab")
    other = new(tmp_path / "Other", samples=33, **hills | {"seed": 8})
    assert files_in(first) == files_in(again)
    assert np.abs(document_of(first).heights - document_of(other).heights).max() > 1

    flat = new(tmp_path / "Flat", samples=33)
    (flat / "recipe.toml").write_text('[[steps]]\ntool = "noise"\nseed = 7\namplitude = 5\nwavelength = 20\n')
    z, x = np.mgrid[:33, :33]
    np.testing.assert_allclose(document_of(first).heights, HeightSurface.open(flat).height(x, z), atol=1e-4)


def test_every_key_of_the_noise_tool_is_an_option(cli, tmp_path):
    keys = {"octaves": 6, "ridge": 0.5, "gain": 0.4, "lacunarity": 2.5, "turn": 35, "warp": 7}
    cli("new", tmp_path / "A", "--samples", 33, *(f"--{key}={value}" for key, value in keys.items()))
    z, x = np.mgrid[:33, :33]
    expected = 4 * Fractal(wavelength=16, **keys).fractal(x, z)
    np.testing.assert_allclose(document_of(tmp_path / "A.terrain").heights, expected, atol=1e-4)


def test_large_level_ground_takes_little_room(tmp_path):
    folder = new(tmp_path / "A", samples=2049, height=3.5)
    assert sum(path.stat().st_size for path in folder.iterdir()) < 50_000
    assert HeightSurface.open(folder).height(2048, 7) == 3.5


def test_a_record_has_whole_chunks_with_the_grids_heights(tmp_path):
    options = {"samples": (20, 9), "noise": True, "material": "grass"}
    grid = document_of(new(tmp_path / "Grid", **options))
    record = document_of(new(tmp_path / "Record", chunk_samples=9, **options))
    assert list(record.chunks) == [(0, 0), (1, 0), (2, 0)]
    assert grid.properties["material"] == record.properties["appearance"]["material"] == "grass"
    samples = samples_of(record)
    assert np.ptp(grid.heights) > 0.5
    assert all(samples[x, z] == height for (z, x), height in np.ndenumerate(grid.heights))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--samples 1", "samples: expected from 2"),
        ("--samples 4.5", "expected whole numbers"),
        ("--samples 1000000", "in all, found 1,000,000 × 1,000,000"),
        ("--spacing 0", "spacing: expected"),
        ("--height nan", "height and amplitude"),
        ("--wavelength 0", "wavelength: "),
        ("--gain 2", "gain: "),
        ("--flat --seed 3", "flat ground has none"),
        ("--chunk-samples 1", "chunk-samples[0]: expected at least 2"),
        ("--samples 9000 --chunk-samples 2", "too many"),
    ],
)
def test_bad_options_leave_nothing_behind(cli, tmp_path, options, message):
    result = cli("new", tmp_path / "A", *options.split())
    assert result.status == 2 and message in result.err
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten(cli, tmp_path):
    folder = new(tmp_path / "A", samples=3)
    before = files_in(tmp_path)
    result = cli("new", folder, "--noise")
    assert result.status == 2 and "never overwritten" in result.err
    assert files_in(tmp_path) == before
