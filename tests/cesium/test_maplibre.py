"""Real MapLibre GL JS reads what we publish, from a real S3 server."""

import json

import numpy as np
import pytest

import cook
from tests.cesium.browser import HERE, Page
from tests.publish.conftest import _s3, s3  # noqa: F401
from tests.verify.support import hills, write_dem

pytestmark = pytest.mark.browser

# The source is given as docs/publishing.md gives it.
PAGE = """<!doctype html>
<link rel="stylesheet" href="maplibre-gl.css"><script src="pmtiles.js"></script>
<body style="margin: 0"><div id="map" style="height: 100vh"></div>
<script type="module">
import * as maplibregl from "./maplibre-gl.mjs";
maplibregl.addProtocol("pmtiles", new pmtiles.Protocol({ metadata: true, errorOnMissingTile: true }).tile);
const source = SOURCE;
const map = new maplibregl.Map({
  container: "map",
  style: {
    version: 8,
    sources: { terrain: source, shade: source },
    layers: [{ id: "shade", type: "hillshade", source: "shade" }],
    terrain: { source: "terrain" },
  },
});
window.heightsNear = async (center, zoom, points) => {
  await map.jumpTo({ center, zoom }).once("idle");
  return points.map((point) => map.queryTerrainElevation(point));
};
map.once("load", () => document.body.classList.add("ready"));
</script>
"""
TYPES = {".mjs": "text/javascript", ".js": "text/javascript", ".css": "text/css"}


@pytest.mark.parametrize(("format", "packed"), [("terrarium", True), ("terrain-rgb", False)])
def test_maplibre_gives_the_heights_of_cook_query(s3, tmp_path, format, packed):  # noqa: F811
    write_dem(tmp_path / "base.tif", hills(60, 200), 8, 47.5, 0.02)
    write_dem(tmp_path / "fine.tif", hills(60, 60) + 900, 8.9, 46.6, 0.002)
    (recipe := tmp_path / "r.toml").write_text(
        '[[source]]\nfiles = ["base.tif", "fine.tif"]\n[mesh]\nmax_error = 0.5\n'
        '[tiles]\nattribution = "<b>Survey</b> & Co"\nversioned_urls = true\n'
    )
    cook.build(recipe, out := tmp_path / "out", format=format).raise_errors()
    if packed:
        cook.export(out, archive := tmp_path / "t.pmtiles")
        s3.put("t.pmtiles", archive.read_bytes())
        source = {"url": f"pmtiles://{s3.http}/t.pmtiles", "encoding": "terrarium"}
    else:
        cook.publish(out, f"{s3.url}/heights")
        folder, index = f"{s3.http}/heights/", json.loads((out / "tiles.json").read_bytes())
        source = {"url": folder + "tiles.json", "tiles": [folder + index["tiles"][0]]}
    rule = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": f"arn:aws:s3:::{s3.bucket}/*",
    }
    s3.client.put_bucket_policy(Bucket=s3.bucket, Policy=json.dumps({"Statement": [rule]}))
    s3.put(
        "index.html",
        PAGE.replace("SOURCE", json.dumps({"type": "raster-dem"} | source)),
        ContentType="text/html",
    )
    for file in (
        *HERE.glob("node_modules/maplibre-gl/dist/*"),
        HERE / "node_modules/pmtiles/dist/pmtiles.js",
    ):
        if file.suffix in TYPES and "-dev" not in file.name:
            s3.put(file.name, file.read_bytes(), ContentType=TYPES[file.suffix])

    with Page(500, 400) as page:
        page("goto", f"{s3.http}/index.html")
        page("waitForSelector", "body.ready")
        for centre in ([8.96, 46.54], [8.2, 47.3]):  # The second has only the base, so its tiles end earlier.
            points = np.random.default_rng(0).uniform(-0.02, 0.02, (40, 2)) + centre
            found = page("evaluate", f"heightsNear({centre}, 11, {points.tolist()})")
            wanted = [answer.height for answer in cook.query(recipe, points).points]
            # The bound, and up to 1 m for interpolating between pixels on this curved ground.
            assert np.abs(np.array(found, float) - wanted).max() < 1.5
        assert "<b>Survey</b> & Co" in page("evaluate", "document.body.textContent").partition("import *")[0]
        assert not page("takeProblems")
