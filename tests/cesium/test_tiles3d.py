"""Real clients draw our 3D Tiles, and the three.js example walks on them."""

import contextlib
import functools
import http.server
import json
import re
import shutil
import threading
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from cook.runtime import HeightSurface, Tileset
from cook.runtime.frame import ground_axes
from formats import gltf, tileset_json
from tests.authoring.support import ISLAND, QUARRY
from tests.cesium.browser import HERE, Page, judge
from tests.verify.support import cook, hills, write_dem

pytestmark = pytest.mark.browser

CELL = 1 / 1200  # About 90 m.
WEST, NORTH = 8.9, 46.6
OPTIONS = {"format": "3d-tiles", "effort": "fast"}
WET_AND_PACKED = ["water.sea_level=0", "tiles.compression=meshopt"]
LAKELAND = ISLAND.with_name("Lakeland.terrain")


@pytest.fixture(scope="module")
def tilesets(tmp_path_factory):
    """With small index files, so that the clients have to follow external tilesets."""
    folder = tmp_path_factory.mktemp("tiles3d")
    dem = write_dem(folder / "dem.tif", hills(200, 150), WEST, NORTH, CELL)
    small = ["tiles.tile_cells=16", "tiles.texture_size=64"]
    with mock.patch.object(tileset_json, "MAX_FILE_BYTES", 4000):
        return {
            "local": cook(ISLAND, folder / "local", settings=small, **OPTIONS),
            "globe": cook(dem, folder / "globe", max_error=5, settings=["tiles.tile_cells=32"], **OPTIONS),
            "packed": cook(ISLAND, folder / "packed", settings=[*small, *WET_AND_PACKED], **OPTIONS),
            "packed-globe": cook(
                dem,
                folder / "packed-globe",
                max_error=5,
                settings=["tiles.tile_cells=32", WET_AND_PACKED[1]],
                **OPTIONS,
            ),
            "quarry": cook(
                QUARRY, folder / "quarry", settings=["tiles.materials=true", "tiles.normals=false"], **OPTIONS
            ),
        }


def draw(folder, client, x, y, height, points=((), ())):
    """Look north and 25° down from a point of the frame, and cast rays down at `points` from 5,000 m.

    The report gets the `levels` drawn, and `holes`: the pixels of background that have ground above them.
    """
    tiling = Tileset(folder).tiling
    _, up, north = ground_axes(np.array(x), np.array(y)) if tiling.is_globe else np.eye(3)[[0, 2, 1]]
    cos, sin = np.cos(np.radians(25)), np.sin(np.radians(25))
    origins, feet = (tiling.to_space(*np.array(points), np.full(len(points[0]), h)) for h in (5000.0, 0.0))
    view = {
        "globe": tiling.is_globe,
        "eye": tiling.to_space(*np.array([x, y, height], float)).tolist(),
        "direction": (cos * north - sin * up).tolist(),
        "up": (sin * north + cos * up).tolist(),
        "rays": np.stack([origins, (feet - origins) / 5000], axis=1).tolist(),
    }
    report = judge(
        "tiles3d.mjs",
        folder,
        client,
        json.dumps(view),
        path := folder.with_name(f"{folder.name}-{client}.png"),
    )
    picture = np.asarray(Image.open(path).convert("RGB")).astype(int)
    sky = (np.abs(picture - (255, 0, 255)) < 8).all(axis=2)
    holes = int((sky & np.logical_or.accumulate(~sky)).sum())
    return report | {"levels": set(map(level_of, report["drawn"])), "holes": holes, "ground": 1 - sky.mean()}


def level_of(uri):
    return int(re.search(r"(\d+)/\d+/\d+\.glb", uri)[1])


def test_the_gltf_validator_finds_nothing_in_any_tile(tilesets):
    files = [file for folder in tilesets.values() for file in folder.glob("*/*/*.glb")]
    assert len(files) > 150 and complaints(files) == []


def complaints(files):
    """The validator's messages, but for those that say it cannot read meshopt."""
    messages = [message for report in judge("validate.mjs", *files) for message in report["messages"]]
    return [one for one in messages if not (one["severity"] == 2 and is_about_meshopt(one))]


def is_about_meshopt(message):
    return "EXT_meshopt_compression" in message["message"] or message["pointer"] == "/buffers/0"


@pytest.mark.parametrize("client", ["cesium", "three"])
@pytest.mark.parametrize("kind", ["local", "globe", "packed", "packed-globe"])
def test_a_client_draws_mixed_levels_with_no_hole(tilesets, kind, client):
    folder, random = tilesets[kind], np.random.default_rng(0)
    kind = Tileset(folder).tiling.name
    if kind == "local":
        eye, size = (128, -215, 30), (10, 60)
    else:
        eye, size = (WEST + 0.08, NORTH - 0.15, 1200), (0.005, 0.05)
    x, y = (eye[:2] + random.uniform((-1, 0.6), 1, (200, 2)) * size).T
    report = draw(folder, client, *eye, (x, y))
    assert list(folder.glob("*/*/*.json")) and report["errors"] == []
    assert report["holes"] == 0 and report["ground"] > (0.6 if kind == "local" else 0.9999)
    assert len(report["levels"]) > 1 and max(report["levels"]) == Tileset(folder).levels[-1]
    if client == "three":  # Each ray agrees with a query of the level that it hit, but for the globe's sag.
        levels = np.array([level_of(hit["tile"]) for hit in report["hits"]])
        picked = 5000 - np.array([hit["distance"] for hit in report["hits"]])
        for level in set(levels.tolist()):
            expected = HeightSurface.open(folder, level=level).height(x, -y if kind == "local" else y)
            assert np.abs(picked - expected)[levels == level].max() < (1e-4 if kind == "local" else 0.1)


def test_the_judge_sees_the_cracks_when_skirts_are_taken_off(tilesets, tmp_path):
    folder = shutil.copytree(tilesets["local"], tmp_path / "bare")
    for path in folder.glob("*/*/*.glb"):
        model = gltf.decode(path.read_bytes())
        path.write_bytes(gltf.encode(model._replace(primitives=model.primitives[:1])))
    assert draw(folder, "three", 128, -215, 30)["holes"] > 0


@contextlib.contextmanager
def example(tmp_path, **tilesets):
    """The URL of a copy of examples/three, with these tilesets beside it."""
    folder = shutil.copytree(
        HERE.parents[1] / "examples/three",
        tmp_path / "copy",
        ignore=shutil.ignore_patterns("node_modules", "tiles"),
    )
    for name, target in {"node_modules": HERE / "node_modules", **tilesets}.items():
        (folder / name).symlink_to(target)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def settled(page):
    """Wait until the example has loaded all that it wants, and return the camera's position."""
    return page(
        "evaluate",
        """import("./walk.js").then(async ({ tiles, camera }) => {
          const isLoaded = () => tiles.visibleTiles.size && tiles.loadProgress === 1;
          for (let quiet = 0; quiet < 4; quiet = isLoaded() ? quiet + 1 : 0) {
            await new Promise(requestAnimationFrame);
          }
          return camera.position.toArray();
        })""",
    )


def test_the_example_walks_on_the_ground_and_shades_as_the_baked_colour(tilesets, tmp_path):
    ground = HeightSurface.open(tilesets["local"])
    with example(tmp_path, tiles=tilesets["local"], quarry=tilesets["quarry"]) as url, Page(320, 240) as page:
        page("goto", f"{url}?at=150,165.3")  # Steps from here never end on a seam.
        assert settled(page) == pytest.approx([150, ground.height(150, 165.3) + 1.7, 165.3], abs=1e-4)
        page("keyboard.down", "KeyW")
        settled(page)
        page("keyboard.up", "KeyW")
        x, y, z = settled(page)
        assert z < 165.3 and y == pytest.approx(ground.height(x, z) + 1.7, abs=1e-4)

        sharp = page.picture()
        page("goto", f"{url}?at={x},{z}&baked")
        settled(page)
        baked = page.picture()
        coarse = [np.asarray(picture.reduce(20), float)[2:] for picture in (sharp, baked)]
        assert np.abs(coarse[0] - coarse[1]).mean() < 3
        detail = [
            np.abs(np.diff(np.asarray(picture, float)[160:], axis=1)).mean() for picture in (sharp, baked)
        ]
        assert detail[0] > 2 * detail[1]

        page("goto", f"{url}?tileset=quarry/tileset.json&at=380,-140")  # The asset's transform applies.
        assert settled(page)[1] == pytest.approx(
            HeightSurface.open(tilesets["quarry"]).height(-20, -20) + 1.7, abs=1e-4
        )
        assert page("takeProblems") == []


@pytest.fixture(scope="module")
def lakeland(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lakeland") / "tiles"
    return cook(LAKELAND, folder, settings=["tiles.compression=meshopt"], **OPTIONS)


@pytest.mark.parametrize("client", ["cesium", "three"])
def test_a_plain_client_shows_lakelands_water_and_its_bridge(lakeland, client):
    report = draw(lakeland, client, 2680, -3215, 240)
    assert report["errors"] == [] == complaints(lakeland.glob("2/2/1.glb"))
    picture = np.asarray(Image.open(lakeland.with_name(f"tiles-{client}.png")).convert("RGB")).astype(int)
    red, _, blue = picture[140:, 240].T  # Down the middle: the river, the bridge, and the river again.
    is_water = blue > red + 20
    assert is_water[0] and is_water[-1] and np.count_nonzero(np.diff(is_water)) == 2


WALK = """import("./walk.js").then(async ({ camera, renderer }) => {
  renderer.render = () => {}; // In software, a frame takes seconds.
  const track = [];
  for (const code of ["KeyW", "ShiftLeft"]) dispatchEvent(new KeyboardEvent("keydown", { code }));
  for (const [x, z] of %s) {
    while (Math.hypot(x - camera.position.x, z - camera.position.z) > 2 && track.length < 2000) {
      camera.rotation.y = Math.atan2(camera.position.x - x, camera.position.z - z);
      await new Promise(requestAnimationFrame);
      track.push(camera.position.toArray());
    }
  }
  dispatchEvent(new Event("blur"));
  return track;
})"""


def test_the_example_walks_lakeland_from_the_shore_over_the_bridge(lakeland, tmp_path):
    with example(tmp_path, tiles=lakeland) as url, Page(48, 32) as page:
        page("goto", f"{url}?at=2630,3176")
        settled(page)
        x, y, z = np.transpose(page("evaluate", WALK % [[2630, 3141], [2715, 3140]]))
        assert page("takeProblems") == []
    ground, deck = HeightSurface.open(lakeland).with_decks().heights(x, z).T
    assert y[0] < 198 + 4 and x[-1] > 2712 and np.nanmax(deck - ground) > 4
    assert y - 1.7 == pytest.approx(np.fmax(ground, deck), abs=0.02)
