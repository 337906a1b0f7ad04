"""Sources in a bucket or on a web server."""

import gzip
import json
import os
from pathlib import Path

import numpy as np
import pytest
import rasterio

import cook
from cook.inputs import Inputs
from cook.remote.fetch import fetch_files
from tests.ground.bases import write_other_base, write_site
from tests.inputs.forms import zipped
from tests.inputs.support import UTM, ascii_of, at, hills, save, vrt_of
from tests.publish.conftest import files_of

GROUND = hills(6, 8)
OPTIONS = ("--tiling", "local", "--effort", "fast", "--jobs", 1)


@pytest.fixture(autouse=True)
def _empty_machine(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def put(stores, tmp_path):
    """Stores a sheet, `east` sheets from the first, or any bytes."""

    def store(key, content=GROUND, east=0):
        if not isinstance(content, bytes):
            content = save(
                tmp_path / "sheet.tiff", content, at(500_000 + 80 * east, 5_000_000, 10)
            ).read_bytes()
        stores.objects[key] = content, None
        return content

    return store


def heights(source, *allowed):
    with cook.fetching(allowed, "cache"):
        return cook.inspect(source)["heights"]


def recipe(*files):
    (path := Path("r.toml")).write_text(f"[[source]]\nfiles = {json.dumps(files)}", "utf-8")
    return path


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
@pytest.mark.parametrize(
    ("path", "sheets"),
    [("dem", "abc"), ("dem/", "abc"), ("dem/*.tif", "ab"), ("**/[ac].tif", "ac"), ("dem/a.tif", "a")],
)
def test_a_file_a_folder_or_a_pattern(scheme, path, sheets, stores, put):
    keys = {"a": "maps/dem/a.tif", "b": "maps/dem/b #1.TIF", "c": "maps/dem/deep/c.tif"}
    for east, key in enumerate(keys.values()):
        put(key, GROUND + 10 * east, east)
    for key in ("dem/report.pdf", "dem/.old/x.tif", "dem/out/layer.json", "dem/out/0/0/0.png", "dem2/x.tif"):
        put(f"maps/{key}", b"not wanted")
    wanted = [GROUND.min(), GROUND.max() + 10 * "abc".index(sheets[-1])]
    address = f"{scheme}://maps/{path}"
    assert heights(address) == heights(recipe(address), f"{scheme}://maps") == wanted
    assert stores.sent == {keys[sheet]: len(stores.objects[keys[sheet]][0]) for sheet in sheets}  # Each once.


def test_side_files_archives_and_the_sources_of_a_vrt(stores, put, tmp_path):
    put("maps/a.asc", ascii_of(GROUND).encode())
    put("maps/a.prj", rasterio.CRS.from_string(UTM).to_wkt().encode())
    put("maps/z.zip", zipped(tmp_path / "z.zip", save(tmp_path / "x.tif", GROUND)).read_bytes())
    put("maps/v/all.vrt", vrt_of("../sheets/x.tif").encode())
    put("maps/sheets/x.tif")
    stores.objects["maps/packed.tif"] = gzip.compress(stores.objects["maps/sheets/x.tif"][0]), "gzip"
    for address in ("a.asc", "*.asc", "z.zip/*x.tif", "v/all.vrt", "packed.tif"):
        for host in ("gs://", f"{stores.url}/") if "*" not in address else ("gs://",):
            with cook.fetching(f"{host}maps", "cache"):
                facts = cook.inspect(recipe(f"{host}maps/{address}"))
            assert (facts["crs"], facts["heights"]) == (UTM, [GROUND.min(), GROUND.max()])
    with pytest.raises(cook.InputError, match="--allow-url s3://maps/sheets/"):
        heights("s3://maps/v/all.vrt")


@pytest.mark.parametrize(
    ("address", "allowed"),
    [
        ("s3://maps/dem/a.tif", []),
        ("s3://maps/dem/a.tif", ["s3://map"]),
        ("s3://maps/dem2/a.tif", ["s3://maps/dem"]),
        ("s3://maps/*/a.tif", ["s3://maps/dem"]),
        ("WEB/dem/a.tif", ["s3://maps"]),
        ("WEB/dem/%2e%2e/a.tif", ["WEB/dem"]),
    ],
)
def test_a_recipe_opens_nothing_that_is_not_allowed(address, allowed, cli, stores):
    options = [f"--allow-url={prefix}".replace("WEB", stores.url) for prefix in allowed]
    result = cli("build", recipe(address.replace("WEB", stores.url)), "-o", "out", *options)
    assert result.status == 2 and not stores.paths and not Path("out").exists()


def test_on_the_web_only_the_named_address_and_allowed_redirects_are_opened(stores, put):
    put("moved/maps/a.tif")
    stores.before = lambda _, key: 302 if key.startswith("maps") else None
    with pytest.raises(cook.CookError, match="--allow-url") as caught:
        heights(f"{stores.url}/maps/a.tif?secret=1")
    assert stores.paths == ["/maps/a.tif?secret=1"] and "secret" not in str(caught.value)
    assert heights(f"{stores.url}/maps/a.tif", f"{stores.url}/moved") == [GROUND.min(), GROUND.max()]


@pytest.mark.parametrize("web", [False, True])
@pytest.mark.parametrize("changes", [False, True])
def test_a_failed_fetch_keeps_the_old_copy_and_the_next_resumes(web, changes, stores, put):
    address = f"{stores.url}/maps/a.bin" if web else "s3://maps/a.bin"

    def fetch():
        with cook.fetching(address, "cache"):
            return fetch_files([address], Inputs())[0]

    def cut_then_fail(key):
        stores.before = lambda *_: 400
        return 900_000

    put("maps/a.bin", b"old")
    copy = fetch()
    content = put("maps/a.bin", np.random.default_rng(0).bytes(1_000_000))
    stores.cut = cut_then_fail
    with pytest.raises(cook.CookError, match=r"a\.bin"):
        fetch()
    assert copy.read_bytes() == b"old"

    stores.before = stores.cut = lambda *_: None
    stores.sent.clear()
    content = put("maps/a.bin", content[::-1]) if changes else content
    assert fetch().read_bytes() == content and (changes or stores.sent["maps/a.bin"] < 600_000)
    copy.write_bytes(content[::-1])
    assert fetch().read_bytes() == content
    del stores.objects["maps/a.bin"]
    assert fetch() is None and not copy.exists()


def test_nights_from_a_bucket(cli, s3, tmp_path):
    def upload(name, ground, east):
        s3.put(
            f"dem/{name}", save(tmp_path / "sheet.tiff", ground, at(5e5 + 80 * east, 5e6, 10)).read_bytes()
        )

    def night():
        """The sheets that it downloads, and how many tiles it cooks."""
        s3.requests.clear()
        shared = "--allow-url", f"{s3.url}/dem", "--cache-dir", "cache"
        built = cli("build", source, "-o", "out", "--json", "--depfile", "out.d", *OPTIONS, *shared)
        assert built.status == cli("verify", "out", "--source", source, "--jobs", 1, *shared).status == 0
        fetched = sorted(name for _, name in s3.requests if name.endswith(".tif"))
        assert built.err.count("fetching (") == bool(fetched)
        assert cli("publish", "out", f"{s3.url}/tiles", "--prune").status == 0
        assert {name[6:]: data for name, data in s3.files().items() if name[:6] == "tiles/"} == files_of(
            Path("out")
        )
        return fetched, json.loads(built.out)["assets"][0]["cooked"] > 0

    source = recipe(f"{s3.url}/dem/*.tif")
    upload("a.tif", GROUND, 0)
    upload("b.tif", GROUND, 1)
    assert night() == (["dem/a.tif", "dem/b.tif"], True)
    assert "cook-runs-every-time" in Path("out.d").read_text("utf-8")
    for copy in Path("cache").rglob("*.tif"):
        os.utime(copy, (1, 1))
    assert night() == ([], False)
    upload("b.tif", GROUND + 9, 1)
    assert night() == (["dem/b.tif"], True)
    upload("c.tif", GROUND, 2)
    assert night() == (["dem/c.tif"], True)
    s3.client.delete_object(Bucket=s3.bucket, Key="terrain/dem/c.tif")
    assert night() == ([], True)
    assert "--allow-url" in cli("build", source, "-o", "out", "--cache-dir", "cache", *OPTIONS).err


@pytest.mark.parametrize("web", [False, True])
def test_only_the_tiles_of_a_base_near_the_site_are_fetched(web, cli, stores, tmp_path):
    files = [path for path in write_other_base(tmp_path / "base").rglob("*") if path.is_file()]
    for path in files:
        stores.objects[f"bucket/{path.relative_to(tmp_path).as_posix()}"] = path.read_bytes(), None
    address = f"{stores.url}/bucket/base" if web else "s3://bucket/base/"
    Path("site.toml").write_text(f'[tiles]\nbase = "{address}"\nparent_url = "../base/"\n')
    source = write_site(tmp_path / "site.tif", side=11)
    options = "--recipe", "site.toml", "--cache-dir", "cache", "--jobs", 1
    assert "--allow-url" in cli("build", source, "-o", "out", *options).err
    options += "--allow-url", address
    assert cli("build", source, "-o", "out", *options).status == 0
    assert 50 < len(list(Path("cache/.cook-sources").rglob("*.terrain"))) < len(files) / 2
    assert cli("verify", "out", "--source", source, *options).status == 0
    assert "(0 cooked" in cli("build", source, "-o", "out", *options).out


def test_an_asset_in_a_bucket(put):
    for file in (Path(__file__).parents[2] / "fixtures/Valley.terrain").iterdir():
        put(f"maps/game/Valley.terrain/{file.name}", file.read_bytes())
    assert heights("s3://maps/game/Valley.terrain") == heights(file.parent)


@pytest.mark.parametrize(
    "arguments",
    [
        *(("build", "a.tif", "-o", "out", option) for option in ("--cache-dir", "--stamp", "--recipe")),
        ("verify", "out", "--cache-dir"),
        ("export", "a.tif", "-o"),
        ("new",),
    ],
)
def test_an_address_is_no_path(arguments, cli, stores):
    result = cli(*arguments, "s3://maps/x")
    assert "s3://maps/x" in result.err and "local path" in result.err and not Path("s3:").exists()
