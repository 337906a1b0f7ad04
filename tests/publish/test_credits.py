import json

import pytest

import cook
from cook.runtime.tileset import Tileset
from tests.verify.support import hills, write_dem

RECIPE = """
[tiles]
name = "Alps"
description = "Höhen"
attribution = "© <script>Survey</script> & Co"
attribution_url = 'https://survey.example/?a=1&b="2"'
extent = [9, 45, 10, 46]
versioned_urls = true
max_level = 1
"""
HTML = (
    '<a href="https://survey.example/?a=1&amp;b=&quot;2&quot;" target="_blank" rel="noopener">'
    "© &lt;script&gt;Survey&lt;/script&gt; &amp; Co</a>"
)


@pytest.fixture
def sheets(tmp_path):
    (folder := tmp_path / "Alpine sheets").mkdir()
    for west in (8, 10):
        write_dem(folder / f"E{west}.tif", hills(9), west, 47, 0.25)
    (tmp_path / "r.toml").write_text(RECIPE, encoding="utf-8")
    return folder


@pytest.mark.parametrize(("format", "file"), [("quantized-mesh", "layer.json"), ("terrarium", "tiles.json")])
def test_credits_reach_the_index(sheets, tmp_path, format, file):
    cook.build(sheets, out := tmp_path / "out", recipe=tmp_path / "r.toml", format=format).raise_errors()
    index = json.loads((out / file).read_bytes())
    assert [index[key] for key in ("name", "description", "attribution")] == ["Alps", "Höhen", HTML]
    assert index["bounds"] == [9, 45, 10, 46] and index["tiles"][0].endswith(f"?v={index['version']}")
    assert cook.verify_tiles(out).ok


def test_3d_tiles_are_credited_published_and_checked(s3, sheets, tmp_path):
    cook.build(
        sheets, out := tmp_path / "out", recipe=tmp_path / "r.toml", format="3d-tiles", max_level=0
    ).raise_errors()
    index, layer = json.loads((out / "tileset.json").read_bytes()), Tileset(out).layer
    assert index["asset"]["extras"]["cesium"]["credits"] == [{"html": HTML}]
    assert (layer.name, layer.description) == ("Alps", "Höhen")
    cook.publish(out, s3.url)
    assert s3.get("0/0/0.glb")["ContentType"] == "model/gltf-binary" and cook.verify_tiles(s3.url).ok


def test_readers_still_see_all_the_data_beyond_the_extent(sheets, tmp_path):
    cook.build(sheets, tmp_path / "out", recipe=tmp_path / "r.toml").raise_errors()
    assert Tileset(tmp_path / "out").layer.bounds == pytest.approx((8, 45, 12, 47))


def test_a_mosaic_is_named_after_its_folder(sheets, tmp_path):
    for source, name in (
        (sheets, "Alpine sheets"),
        ([*sheets.iterdir()], "Alpine sheets"),
        (sheets / "E8.tif", "E8"),
    ):
        assert cook.check(source)[0].name == name


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("attribution_url='javascript:alert(1)'", "https://"),
        ("extent=[10, 45, 9, 46]", "west, south, east, north"),
    ],
)
def test_bad_credits_are_refused(cli, sheets, tmp_path, setting, words):
    result = cli("build", sheets, "-o", tmp_path / "out", "--set", f"tiles.{setting}")
    assert result.status == 2 and words in result.err


def test_gzip_says_what_the_server_must_send(cli, sheets, tmp_path):
    assert (
        "Content-Encoding: gzip"
        in cli("build", sheets, "-o", tmp_path / "out", "--gzip", "--max-level", 0).err
    )
