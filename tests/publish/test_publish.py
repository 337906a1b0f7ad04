import gzip
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import cook
from cook.remote.stores import Bucket
from tests.publish.conftest import files_of
from tests.verify.support import hills, write_dem


def listed(file):
    return {name: kind for kind, name in (line.split("\t") for line in file.read_text().splitlines())}


def test_a_first_publish_sets_headers_and_sends_the_index_last(cli, s3, monday):
    (monday / "notes.txt").write_text("private")
    result = cli("publish", monday, s3.url, "--json")
    (monday / "notes.txt").unlink()
    puts = [name for method, name in s3.requests if method == "PUT"]
    assert puts[0] == puts[-1] == "published.json.gz" and puts[-3:-1] == ["manifest.parquet", "layer.json"]
    assert s3.files() == files_of(monday)
    assert sorted(json.loads(result.out)["uploaded"]) == sorted(files_of(monday))
    keys = "ContentType", "ContentEncoding", "CacheControl"
    tile, index = s3.get("0/0/0.qm"), s3.get("layer.json")
    assert [tile[key] for key in keys] == ["application/vnd.quantized-mesh", "gzip", "public, max-age=3600"]
    assert [index.get(key) for key in keys] == ["application/json", None, "no-cache"]


def test_nightly_publishes_and_a_rollback(s3, nights, tmp_path):
    (old, new), changes = map(files_of, nights), tmp_path / "changes.txt"
    differing, gone = {name for name in new if new[name] != old[name]}, sorted(old.keys() - new.keys())
    assert gone and len(differing) < len(new)
    cook.publish(nights[0], s3.url)
    s3.put("1/7/7.qm", b"not ours")

    s3.requests.clear()
    assert cook.publish(nights[0], s3.url, changes=changes).uploaded == [] and not listed(changes)
    assert set(cook.publish(nights[1], s3.url, dry_run=True, prune=True).uploaded) == differing
    assert {method for method, _ in s3.requests} == {"GET"}

    report = cook.publish(nights[1], s3.url, changes=changes)
    assert listed(changes) == dict.fromkeys(differing, "M") and report.stale == gone
    assert s3.files() == old | new | {"1/7/7.qm": b"not ours"}
    assert set(cook.publish(nights[1], s3.url, relist=True).changes) == differing
    assert cook.publish(nights[1], s3.url, prune=True).changes == dict.fromkeys(gone, "D")
    assert s3.files() == new | {"1/7/7.qm": b"not ours"}

    assert cook.publish(nights[0], s3.url).changes == dict.fromkeys(differing, "M") | dict.fromkeys(gone, "A")
    assert s3.files() == old | {"1/7/7.qm": b"not ours"}


@pytest.mark.parametrize("then", [0, 1])
@pytest.mark.parametrize("writes", range(1, 7))
def test_a_failure_at_any_write_is_completed_by_any_next_publish(nights, tmp_path, monkeypatch, writes, then):
    site, budget = tmp_path / "site", iter(range(writes))
    cook.publish(nights[0], site)

    def failing(method):
        def call(*arguments):
            method(*arguments) if (allowed := next(budget, None)) is not None else None
            if allowed in (None, writes - 1):  # The last write lands, but its answer is lost.
                raise cook.OutputError("the server is down")

        return call

    with monkeypatch.context() as patch, pytest.raises(cook.CookError, match="is down"):
        patch.setattr(Bucket, "put", failing(Bucket.put))
        patch.setattr(Bucket, "delete", failing(Bucket.delete))
        cook.publish(nights[1], site, prune=True, jobs=1)
    cached = [files_of(nights[0]), files_of(site)]
    report = cook.publish(nights[then], site, prune=True)
    assert (now := files_of(site)) == files_of(nights[then])
    assert {name for each in cached for name in {*each, *now} if each.get(name) != now.get(name)} <= {
        *report.changes
    }


def test_a_failing_server_gives_one_line_and_the_retry_keeps_the_change_list(cli, s3, nights, tmp_path):
    cook.publish(nights[0], s3.url)
    wanted = cook.publish(nights[1], s3.url, dry_run=True).changes
    s3.before = lambda method, name: 403 if (method, name) == ("PUT", "layer.json") else None
    result = cli("publish", nights[1], s3.url, "--changes", changes := tmp_path / "changes.txt")
    assert result.status == 2 and "terrain/layer.json" in result.err and "403" in result.err
    assert [finding.check for finding in cook.verify_tiles(s3.url, sample=1).findings] == ["commit"]

    faults = [500, 503]  # These are retried.
    s3.before = lambda method, name: faults.pop() if faults and name == "layer.json" else None
    result = cli("publish", nights[1], s3.url, "--changes", changes, "--json")
    assert json.loads(result.out)["uploaded"] == ["layer.json"] and listed(changes) == wanted and not faults


def test_a_killed_publish_is_completed_by_that_of_another_tileset(s3, nights):
    cook.publish(nights[0], s3.url)
    s3.before = lambda method, name: process.kill() if (method, name) == ("PUT", "manifest.parquet") else None
    process = subprocess.Popen(
        [sys.executable, "-m", "cook", "publish", nights[1], s3.url], stderr=subprocess.DEVNULL
    )
    assert process.wait(60) != 0
    s3.before = None
    assert s3.files() != files_of(nights[0])
    assert "0/0/0.qm" in cook.publish(nights[0], s3.url).changes
    assert s3.files() == files_of(nights[0])


def test_a_lost_file_and_new_headers_are_uploaded(s3, monday):
    cook.publish(monday, s3.url)
    s3.client.delete_object(Bucket=s3.bucket, Key="terrain/1/0/0.qm")
    assert cook.publish(monday, s3.url).uploaded == ["1/0/0.qm"]
    cook.publish(monday, s3.url, max_age=60)
    assert s3.get("0/0/0.qm")["CacheControl"] == "public, max-age=60"


def test_a_folder_of_tilesets_prunes_only_its_own(nights, tmp_path):
    out, site = tmp_path / "out", tmp_path / "site"
    for name in ("50% é #1", "maps/B"):
        shutil.copytree(nights[0], out / name)
    cook.publish(out, site)
    cook.publish(nights[1], site / "other")
    shutil.rmtree(out / "maps")
    cook.publish(out, site, prune=True)
    assert files_of(site) == files_of(out) | {f"other/{k}": v for k, v in files_of(nights[1]).items()}
    with pytest.raises(cook.OutputError, match="holds a folder of tilesets"):
        cook.publish(nights[0], site)


@pytest.mark.parametrize(
    ("file", "data", "words"),
    [
        ("monday/UNFINISHED", b"", "unfinished"),
        ("monday/1/0/0.qm", b"cut", "tile 1/0/0 is missing or damaged"),
        ("site/layer.json", b"{}", "cook did not write it"),
        ("site/published.json.gz", b"junk", "is damaged"),
        ("site/published.json.gz", gzip.compress(b'{"files": {"../monday/layer.json": ""}}'), "is damaged"),
    ],
    ids=["unfinished", "damaged", "foreign", "ledger", "outside"],
)
def test_refusals_write_nothing(cli, monday, tmp_path, file, data, words):
    (tmp_path / "site").mkdir()
    (tmp_path / file).write_bytes(data)
    before = files_of(tmp_path)
    result = cli("publish", monday, tmp_path / "site", "--prune")
    assert result.status == 2 and words in result.err and files_of(tmp_path) == before


@pytest.mark.parametrize("address", ["https://example.invalid/x", "s3://", "s3:/bucket", "ftp://host/x"])
def test_other_addresses_are_refused(cli, monday, address):
    assert "expected a folder, s3://" in cli("publish", monday, address).err


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_each_store_is_written_and_read_back(scheme, stores, monday):
    cook.publish(monday, f"{scheme}://maps/a#1?")
    assert stores.objects["maps/a#1?/layer.json"][0] == (monday / "layer.json").read_bytes()
    assert cook.verify_tiles(f"{scheme}://maps/a#1?").findings == []


def test_the_environment_sets_the_timeout_and_the_proxy(stores, monday, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("AWS_TIMEOUT", "100ms")
        stores.before = lambda method, key: time.sleep(0.3) if key.endswith(".parquet") else None
        with pytest.raises(cook.CookError, match=r"manifest\.parquet"):
            cook.publish(monday, "s3://maps/t")
    monkeypatch.setenv("AWS_PROXY_URL", stores.url)
    stores.paths.clear()
    cook.publish(monday, "s3://maps/t")
    assert all(path.startswith("http://") for path in stores.paths)  # As a proxy is asked.


def test_a_busy_store_is_waited_for(stores, monday):
    refusals = [503] * 8  # More than obstore tries by itself, and for longer than another fault is borne.
    stores.before = lambda method, key: refusals.pop() if refusals and key.endswith("layer.json") else None
    assert "layer.json" in cook.publish(monday, "s3://maps/t").uploaded and not refusals


def test_relist_leaves_out_what_no_cache_can_hold(nights, tmp_path):
    def night(which, **options):
        return cook.publish(nights[which], tmp_path / "site", relist=True, **options)

    assert night(0).changes == night(0).changes != {}
    second = night(1)
    assert sorted(second.changes) == sorted(second.uploaded)
    night(1, prune=True)
    (tmp_path / "site/layer.json").unlink()
    assert set(night(1).changes.values()) == {"A", "D"}  # The purge of the pruned files may have failed.


def test_the_ledger_is_not_saved_again_for_less_than_its_own_size(s3, monday, monkeypatch):
    monkeypatch.setattr("cook.remote.sync.CHECKPOINT_SECONDS", 0)
    cook.publish(monday, s3.url, jobs=1)
    puts = [name for method, name in s3.requests if method == "PUT"]
    assert 2 < puts.count("published.json.gz") < len(files_of(monday))


def test_partial_files_of_a_killed_publish_are_removed(monday, tmp_path):
    cook.publish(monday, site := tmp_path / "site")
    for name in ("1/0/0.qm#1", "published.json.gz#2", "notes#1"):
        (site / name).write_bytes(b"part")
    cook.publish(monday, site)
    assert files_of(site) == files_of(monday) | {"notes#1": b"part"}


def test_a_site_that_a_release_published_is_updated(tmp_path):
    samples = Path(__file__).parents[1] / "released/samples"
    site = shutil.copytree(samples / "local", tmp_path / "site")
    shutil.copy(samples / "published.json.gz", site)
    again = cook.publish(samples / "local", site, relist=True)
    assert not again.uploaded and again.changes == dict.fromkeys(files_of(site), "A")
    cook.publish(samples / "junction", site, prune=True)
    assert files_of(site) == files_of(samples / "junction")


def test_height_tiles_name_their_public_url(cli, s3, tmp_path):
    dem = write_dem(tmp_path / "dem.tif", hills(9), 8, 47, 0.5)
    cook.build(dem, tmp_path / "out/my heights", format="terrarium").raise_errors()
    assert cli("publish", tmp_path / "out", s3.url, "--public-url", s3.http).status == 0
    [template] = json.load(s3.get("my heights/tiles.json")["Body"])["tiles"]
    assert template == s3.http + "/my%20heights/{z}/{x}/{y}.webp"
    assert not cook.publish(tmp_path / "out", s3.url, public_url=s3.http + "/").uploaded
    report = cook.verify_tiles(s3.url)
    assert report.ok and "was not opened" in report.tilesets[0].notes[0]


def test_a_missing_bucket_is_named(cli, s3, monday):
    assert cli("publish", monday, "s3://no-such-bucket/x").err.endswith(
        "The specified bucket does not exist\n"
    )


def test_a_missing_extra_is_named(cli, monday, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    assert "pip install obstore" in cli("publish", monday, tmp_path / "site").err
