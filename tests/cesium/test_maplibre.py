"""Real MapLibre GL JS reads what we publish, from a real S3 server."""

import json
import re

import numpy as np
import pytest

import cook
from tests.cesium.browser import HERE, Page
from tests.publish.conftest import _s3, s3  # noqa: F401
from tests.verify.support import hills, write_dem

pytestmark = pytest.mark.browser

MANUAL = (HERE.parents[1] / "docs/publishing.md").read_text("utf-8")
FROM_FOLDER, FROM_ARCHIVE = (
    lines for lines in re.findall(r"```js\n(.*?)```", MANUAL, re.S) if "addSource" in lines
)
PAGE = """<!doctype html>
<link rel="stylesheet" href="maplibre-gl.css"><script src="pmtiles.js"></script>
<body style="margin: 0"><div id="map" style="height: 100vh"></div>
<script type="module">
import * as maplibregl from "./maplibre-gl.mjs";
const map = new maplibregl.Map({ container: "map", style: { version: 8, sources: {}, layers: [] } });
await map.once("load");
LINES
window.heightsNear = async (center, zoom, points) => {
  await map.jumpTo({ center, zoom }).once("idle");
  return points.map((point) => map.queryTerrainElevation(point));
};
document.body.classList.add("ready");
</script>
"""
TYPES = {".mjs": "text/javascript", ".js": "text/javascript", ".css": "text/css"}


@pytest.mark.parametrize(("format", "packed"), [("terrarium", True), ("terrain-rgb", False)])
def test_maplibre_gives_the_heights_of_cook_query(s3, tmp_path, format, packed):  # noqa: F811
    write_dem(tmp_path / "base.tif", hills(60, 200), 8, 47.5, 0.004)
    write_dem(tmp_path / "fine.tif", hills(60, 60) + 900, 8.1, 47.45, 0.0004)
    (recipe := tmp_path / "r.toml").write_text(
        '[[source]]\nfiles = ["base.tif", "fine.tif"]\n[mesh]\nmax_error = 0.5\n'
        '[tiles]\nattribution = "<b>Survey</b> & Co"\nversioned_urls = true\n'
    )
    cook.build(recipe, out := tmp_path / "out", format=format).raise_errors()
    if packed:
        cook.export(out, archive := tmp_path / "t.pmtiles")
        s3.put("terrain.pmtiles", archive.read_bytes())
    else:
        cook.publish(out, f"{s3.url}/heights", public_url=f"{s3.http}/heights")
    rule = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": f"arn:aws:s3:::{s3.bucket}/*",
    }
    s3.client.put_bucket_policy(Bucket=s3.bucket, Policy=json.dumps({"Statement": [rule]}))
    lines = (FROM_ARCHIVE if packed else FROM_FOLDER).replace("https://maps.example/riviera", s3.http)
    s3.put("index.html", PAGE.replace("LINES", lines), ContentType="text/html")
    for file in (
        *HERE.glob("node_modules/maplibre-gl/dist/*"),
        HERE / "node_modules/pmtiles/dist/pmtiles.js",
    ):
        if file.suffix in TYPES and "-dev" not in file.name:
            s3.put(file.name, file.read_bytes(), ContentType=TYPES[file.suffix])

    with Page(500, 400) as page:
        page("goto", f"{s3.http}/index.html")
        page("waitForSelector", "body.ready")
        for centre in ([8.05, 47.35], [8.112, 47.438]):  # The first has only the base.
            points = np.random.default_rng(0).uniform(-0.003, 0.003, (40, 2)) + centre
            found = page("evaluate", f"heightsNear({centre}, 14, {points.tolist()})")
            wanted = [answer.height for answer in cook.query(recipe, points).points]
            # The bound, and up to 1 m for interpolating between pixels on this curved ground.
            assert np.abs(np.array(found, float) - wanted).max() < 1.5
        assert "<b>Survey</b> & Co" in page("evaluate", "document.body.textContent").partition("import *")[0]
        assert not page("takeProblems")
