import gzip
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from PIL import Image

import cook
from tests.verify.support import write_asset

GOOD = {"Access-Control-Allow-Origin": "*"}


@pytest.fixture
def site(tmp_path):
    """Serves `tmp_path`. `site.reply(name, body)` gives the status, headers and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            file = tmp_path / unquote(self.path[1:].partition("?")[0])
            status, headers, body = (
                server.reply(file.name, file.read_bytes()) if file.is_file() else (404, {}, b"")
            )
            self.send_response(status)
            for header in ({"Content-Length": len(body)} | headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.paths, server.reply = f"http://127.0.0.1:{server.server_port}", [], right
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def right(name, body):
    return 200, GOOD | ({"Content-Encoding": "gzip"} if name.endswith(".qm") else {}), body


def for_tiles(reply):
    return lambda name, body: reply(body) if name.endswith(".qm") else right(name, body)


@pytest.mark.parametrize("sample", [None, 3])
@pytest.mark.parametrize(
    ("reply", "checks"),
    [
        (right, set()),
        (for_tiles(lambda body: (200, GOOD, gzip.decompress(body))), set()),
        (lambda _, body: (200, GOOD, body), {"encoding"}),
        (lambda _, body: (200, GOOD | {"Content-Encoding": "gzip"}, body), {"encoding"}),
        (
            for_tiles(lambda body: (200, GOOD | {"Content-Encoding": "gzip"}, gzip.compress(body))),
            {"encoding"},
        ),
        (for_tiles(lambda body: (200, {"Content-Encoding": "gzip"}, body)), {"cors"}),
        (for_tiles(lambda body: (500, {}, b"")), {"download"}),
        (for_tiles(lambda body: (200, GOOD | {"Content-Length": 9999}, body)), {"download"}),
    ],
)
def test_replies(site, monday, sample, reply, checks):
    site.reply = reply
    report = cook.verify_tiles(f"{site.url}/monday", sample=sample)
    assert {finding.check for finding in report.findings} == checks
    assert len({path for path in site.paths if ".qm" in path}) == (sample or 5)


def test_faults_that_pass_are_no_findings(site, monday):
    faults = [(503, {}, b""), (200, GOOD | {"Content-Length": 9999}, b"cut"), (429, {}, b"")]
    site.reply = lambda name, body: faults.pop() if faults and name == "0.qm" else right(name, body)
    assert cook.verify_tiles(f"{site.url}/monday").ok and not faults


def test_a_stale_or_missing_tile(cli, site, monday, nights):
    shutil.copy(nights[1] / "0/0/0.qm", monday / "0/0/0.qm")
    (monday / "1/1/1.qm").unlink()
    result = cli("verify", f"{site.url}/monday/layer.json", "--json")
    found = [(one["tileset"], one["tile"], one["check"]) for one in json.loads(result.out)["findings"]]
    assert found == [(f"{site.url}/monday", *each) for each in (("0/0/0", "hash"), ("1/1/1", "download"))]
    assert result.status == 1


def test_one_origin_may_be_allowed(site, monday):
    only = {"Access-Control-Allow-Origin": "https://maps.example"}
    site.reply = lambda name, body: (200, right(name, body)[1] | only, body)
    assert cook.verify_tiles(f"{site.url}/monday", sample=1, origin="https://maps.example").ok
    assert not cook.verify_tiles(f"{site.url}/monday", sample=1).ok


def test_no_other_address_is_opened(cli, site, monday):
    site.reply = lambda *_: (302, {"Location": f"{site.url}/elsewhere"}, b"")
    assert "redirects to" in cli("verify", f"{site.url}/monday").err
    site.reply, layer = right, monday / "layer.json"
    layer.write_text(layer.read_text().replace('["{z}', f'["{site.url}/elsewhere/{{z}}'))
    result = cli("verify", f"{site.url}/monday")
    assert "leads outside" in result.err and f"error: {site.url}/monday/layer.json" in result.err
    assert not any("elsewhere" in path for path in site.paths)


def test_a_published_folder_of_tilesets(site, nights, tmp_path):
    for night in nights:
        shutil.copytree(night, tmp_path / "out" / f"on {night.name}")
    cook.publish(tmp_path / "out", tmp_path / "site")
    report = cook.verify_tiles(f"{site.url}/site")
    assert report.ok and [one.path for one in report.tilesets] == [
        f"{site.url}/site/on {n.name}" for n in nights
    ]


def test_a_bucket_against_its_source(s3, nights):
    cook.publish(nights[1], s3.url)
    report = cook.verify_tiles(s3.url, nights[1].parent / "dem.tif")
    assert report.ok and 0 < report.tilesets[0].levels[-1].error <= 0.5
    s3.put("0/0/0.qm", (nights[1] / "0/0/0.qm").read_bytes())  # As a plain copy would, without the header.
    assert [finding.check for finding in cook.verify_tiles(s3.url).findings] == ["encoding"]


def test_painted_3d_tiles_with_versioned_urls(site, tmp_path):
    Image.new("RGB", (4, 4), "green").save(tmp_path / "grass.png")
    (tmp_path / "grass.vxlayer").write_text('{"version": 1, "albedo": "grass.png"}')
    recipe = '[tiles]\nversioned_urls = true\n[[layers]]\nname = "grass"\nfile = "../grass.vxlayer"\n'
    asset = write_asset(tmp_path / "Hills.terrain", recipe, side=17)
    cook.build(asset, tmp_path / "out", format="3d-tiles").raise_errors()
    cook.publish(tmp_path / "out", tmp_path / "site")
    site.reply = lambda _, body: (200, GOOD, body)
    assert cook.verify_tiles(f"{site.url}/site").findings == []
    assert all(
        any(part in path for path in site.paths) for part in (".glb?v=1.0.0-", ".splat0.png", "textures/")
    )
