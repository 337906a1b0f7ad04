"""What `cook serve` answers, and what it will not."""

import gzip
import json
import re
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest

from cook.errors import CookError
from cook.preview.session import Session
from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from tests.cesium.browser import HERE
from tests.preview.support import ask, outcome, state
from tests.system import needs_signals, symlink
from tests.verify.support import cook, hills


@pytest.mark.parametrize("zipped", [False, True])
def test_files_have_their_type_and_encoding(serve, asset, tmp_path, zipped):
    url = serve(folder := cook(asset, tmp_path / "out", gzip=zipped)).url
    assert url.startswith("http://127.0.0.1:")
    layer, tile = ask(url, "/layer.json"), ask(url, "/0/0/0.qm?v=1")
    assert layer.headers["Content-Type"] == "application/json"
    assert layer.body == (folder / "layer.json").read_bytes()
    assert tile.headers["Content-Type"] == "application/vnd.quantized-mesh"
    assert tile.headers["Content-Encoding"] == ("gzip" if zipped else None)
    assert (gzip.decompress(tile.body) if zipped else tile.body) == Tileset(folder).read_bytes(
        TileId(0, 0, 0)
    )
    assert ask(url, "/0/0/0.qm", If_None_Match=tile.headers["ETag"]).status == 304
    assert ask(url, "/0/0/0.qm", "HEAD").headers["Content-Length"] == str(len(tile.body))


def test_a_damaged_tile_is_served_as_it_is_and_named_to_the_page(serve, folder):
    (folder / "0/0/0.qm").write_bytes(damaged := gzip.compress(b"tile")[:-3])
    url = serve(folder).url
    assert ask(url, "/0/0/0.qm").body == damaged
    reply = ask(url, "/_preview/mesh/0/0/0")
    assert reply.status == 422 and b"0.qm: its gzip is truncated" in reply.body


def test_a_link_out_of_the_tileset_is_not_served(serve, folder, tmp_path):
    (tmp_path / "notes.txt").write_text("private")
    symlink(folder / "link.txt", tmp_path / "notes.txt")
    assert ask(serve(folder).url, "/link.txt").status == 404


def test_nothing_outside_the_tileset_is_served(serve, folder, tmp_path):
    (tmp_path / "notes.txt").write_text("private")
    (folder / ".cook").mkdir(exist_ok=True)
    (folder / ".cook/notes.txt").write_text("private")
    url = serve(folder).url
    outside = [
        "/../notes.txt",
        "/%2e%2e/notes.txt",
        f"/{tmp_path}/notes.txt",
        "/..%5Cnotes.txt",
        "/.cook/notes.txt",
    ]
    for path in (*outside, "/0", "/%00", "/_preview/page/../server.py", "/_preview/cesium/Cesium.js"):
        assert ask(url, path).status == 404, path


def test_other_origins_are_allowed_only_on_request(serve, folder):
    def allowed(origins, origin, path="/layer.json", method="GET"):
        reply = ask(serve(folder, origins=origins).url, path, method, Origin=origin)
        return reply.headers["Access-Control-Allow-Origin"]

    mine = "http://localhost:5173"
    assert allowed([], mine) is None
    assert allowed([f"{mine}/"], mine) == allowed([mine], mine, method="OPTIONS") == mine
    assert allowed([mine], "http://localhost:5174") is None
    assert allowed(["*"], mine) == "*"
    assert allowed(["*"], mine, "/_preview/state") is None


def test_requests_meant_for_or_made_by_another_site_are_refused(serve, folder):
    url = serve(folder).url
    assert ask(url, "/layer.json", Host="example.test").status == 403
    assert ask(url, "/layer.json", Host="localhost:9000").status == 200
    assert ask(url, "/_preview/state", Sec_Fetch_Site="cross-site").status == 403


def test_cesium_comes_from_a_pinned_release_or_a_folder(serve, folder, tmp_path):
    tested, usual = json.loads((HERE / "package-lock.json").read_text())["packages"], state(serve(folder))
    version = tested["node_modules/cesium"]["version"]
    assert (
        usual["cesiumPackage"] == f"cesium@{version}" and f"/{version.removesuffix('.0')}/" in usual["cesium"]
    )
    (tmp_path / "cesium/Build/Cesium").mkdir(parents=True)
    (tmp_path / "cesium/Build/Cesium/Cesium.js").write_text("// Cesium")
    preview = serve(folder, cesium=tmp_path / "cesium")
    assert ask(preview.url, state(preview)["cesium"] + "Cesium.js").body == b"// Cesium"


def test_a_place_has_height_normal_and_material(serve, asset, tmp_path):
    (asset / "recipe.toml").write_text('[mesh]\nmax_error = 0.01\n[[layers]]\nname = "moss"\n')
    url = serve(cook(asset, tmp_path / "out", effort="fast")).url
    ground = json.loads(ask(url, "/_preview/ground?x=5&y=-9").body)
    assert (ground["at"], ground["material"]) == ([5, 9], "moss")
    assert ground["height"] == pytest.approx(hills(17)[9, 5], abs=0.011)
    assert np.linalg.norm(ground["normal"]) == pytest.approx(1) and ground["normal"][1] > 0.5
    assert {ask(url, f"/_preview/ground?{query}").status for query in ("x=99&y=0", "x=nan&y=0", "")} == {422}


def test_an_asset_is_recooked_on_save_and_outlives_a_broken_recipe(serve, asset):
    preview = serve(asset)
    assert ask(preview.url, "/layer.json").status == 200  # It waits for the first build.
    assert outcome(preview).startswith("cooked ")
    first, tile = state(preview), ask(preview.url, "/0/0/0.qm").body

    (asset / "recipe.toml").write_text('[[steps]]\ntool = "rase"\n')
    assert isinstance(outcome(preview), CookError)
    broken = state(preview)
    assert "rase" in broken["error"] and broken["version"] == first["version"]
    assert ask(preview.url, "/0/0/0.qm").body == tile

    (asset / "recipe.toml").write_text('[[steps]]\ntool = "raise"\namount = 100\n')
    outcome(preview)
    mended = state(preview)
    assert mended["error"] is None and mended["scene"]["heights"][0] > 100
    assert sorted(path.name for path in asset.iterdir()) == ["README.md", "recipe.toml", "terrain.json"]


def test_an_asset_may_be_broken_from_the_start(serve, asset):
    (asset / "recipe.toml").write_text("[mesh")
    preview = serve(asset)
    assert ask(preview.url, "/layer.json").status == 404
    assert "recipe.toml" in state(preview)["error"] and state(preview)["scene"] is None


def test_a_tileset_is_followed_as_others_build_it(serve, asset, folder):
    preview = serve(folder)
    before = state(preview)["scene"]["levels"][-1]["bound"]
    cook(asset, folder, max_error=0.5)
    outcome(preview)
    assert (before, state(preview)["scene"]["levels"][-1]["bound"]) == (0.1, 0.5)


def test_errors_found_while_cooking_point_at_the_recipe_and_advise_its_keys(serve, asset):
    recipe = asset / "recipe.toml"
    recipe.write_text(good := '[mesh]\neffort = "fast"\nmax_error = 0.01\n')
    outcome(preview := serve(asset))
    good += (
        '[[steps]]\ntool = "raise"\namount = 9000\ntarget = { mode = "brush", points = [8, 8], radius = 4 }\n'
    )
    recipe.write_text(good)
    message = str(outcome(preview))
    assert f"{recipe}: line 4: step 1 (raise)" in message and f"{recipe}: line 3: mesh.max_error" in message
    assert "--max-error" not in message and state(preview)["error"] == message
    recipe.write_text(good.replace("max_error = 0.01", re.search(r"max_error = \S+", message)[0]))
    assert outcome(preview).startswith("cooked")

    recipe.write_text('[tiles]\nanchor = [7, 46]\n[[steps]]\ntool = "hole"\nmask = { height = [0, 11] }\n')
    message = str(outcome(serve(asset)))  # With no good cook to compare with.
    assert f"{recipe}: line 3: step 1 (hole)" in message and 'tiles.tiling = "local"' in message


def test_a_build_reports_its_progress(serve, asset, monkeypatch):
    shares = []
    monkeypatch.setattr("cook.preview.recook.PROGRESS_SECONDS", 0)
    monkeypatch.setattr(Session, "progress", lambda _, status, share: shares.append((status, share)))
    outcome(preview := serve(asset, settings=["tiles.tile_cells=8"]))
    assert shares[-1] == ("cooking: 5 of 5", 1) and state(preview)["progress"] is None


def test_bad_input(cli, folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, words in (
            ([tmp_path / "nothing"], "no such file"),
            ([folder, "--port", taken.getsockname()[1]], "choose another with --port"),
            ([folder, "--cesium", tmp_path], "holds no Cesium.js"),
            ([folder, "--set", "mesh.max_error=1"], "apply to a source"),
            ([folder, "--edit"], "--edit needs the source"),
        ):
            status, _, err = cli("serve", *arguments)
            assert status == 2 and words in err


def test_a_port_is_not_shared_with_another_preview(cli, serve, folder):
    status, _, err = cli("serve", folder, "--port", urlsplit(serve(folder).url).port)
    assert status == 2 and "choose another with --port" in err


@needs_signals
def test_the_command_says_where_it_listens_and_stops_cleanly(folder):
    command = [sys.executable, "-m", "cook", "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert ask(server.stdout.readline().split()[1], "/").body.startswith(b"<!doctype html>")
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0


def test_a_recipe_for_height_images_is_shown_as_meshes(serve, asset):
    (asset / "recipe.toml").write_text('[tiles]\nformat = "terrarium"\nanchor = [7, 46]\nmax_level = 1\n')
    outcome(preview := serve(asset))
    assert state(preview)["scene"]["provider"]


def test_a_mesh_key_changes_with_the_mesh_and_only_then(serve, asset):
    def look():
        names = ["0/0/0", "1/0/0", "1/0/1", "1/1/0", "1/1/1"]
        keys = json.loads(ask(preview.url, "/_preview/keys", "POST", " ".join([*names, "9/0/0"])).body)
        assert keys.pop("9/0/0") is None
        return keys, {name: ask(preview.url, f"/_preview/mesh/{name}").body for name in names}

    recipe = '[tiles]\ntile_cells = 8\n[[layers]]\nname = "a"\n[[layers]]\nname = "b"\n'
    (asset / "recipe.toml").write_text(recipe)
    outcome(preview := serve(asset))
    paint = '[[steps]]\ntool = "paint"\nlayer = "b"\namount = 9\n'
    paint += 'target = { mode = "brush", points = [2, 2], radius = 2 }\n'
    for text, count in ((recipe + paint, 2), (recipe + 'tint = "#123456"\n' + paint, 5)):
        old_keys, old_meshes = look()
        (asset / "recipe.toml").write_text(text)
        outcome(preview)
        keys, meshes = look()
        changed = [name for name in keys if keys[name] != old_keys[name]]
        assert len(changed) == count and changed == [
            name for name in keys if meshes[name] != old_meshes[name]
        ]
