"""Builds that are killed, run out of disk, or meet another."""

import errno
import os
import pathlib
import shutil
import signal
import subprocess
import threading
import time

import pytest

from cook.api.build import build
from cook.files import write_atomically
from cook.pipeline.ownership import locked
from tests.pipeline.support import COOK, contents, cook, findings, heights, write_asset
from tests.system import needs_signals

TILES = "[tiles]\ntile_cells = 16\n"


@pytest.fixture
def change(tmp_path):
    """An asset that has changed since `old` was built, so that tiles are added, altered and removed."""
    cook(write_asset(tmp_path / "a.terrain", heights("hills", 17, 33), TILES), tmp_path / "old")
    asset = write_asset(tmp_path / "a.terrain", heights("hills", 33, 17, seed=1), TILES)
    cook(asset, tmp_path / "clean")
    return asset


def interrupt_at(count, fault, patch=setattr):
    """Call `fault` before the `count`th change to the disk. A file being written is left half done."""
    calls = iter(range(10**6))

    def guard(owner, name, spoil=lambda *_: None):
        real = getattr(owner, name)

        def guarded(*arguments, **options):
            if next(calls) == count:
                spoil(real, *arguments)
                fault()
            return real(*arguments, **options)

        patch(owner, name, guarded)

    guard(
        pathlib.Path, "write_bytes", lambda write, path, data: path.parent.is_dir() and write(path, data[:9])
    )
    for name in ("replace", "unlink", "mkdir"):
        guard(os, name)


def killed_build(asset, output, count, signal_number, **options):
    """Whether a build in a process of its own was still running at that point."""
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
            interrupt_at(count, lambda: os.kill(os.getpid(), signal_number))
            status = 0 if build(asset, output, jobs=1, **options).ok else 2
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] != 0


def check_recovery(tmp_path, asset, output):
    """Returns whether the commit was unfinished, and how many tiles had to be cooked."""
    unfinished, now = (output / "UNFINISHED").exists(), contents(output)
    if unfinished:
        assert any("unfinished" in finding for finding in findings(output, ()))
    else:
        assert now in (contents(tmp_path / "old"), contents(tmp_path / "clean"))
    report = cook(asset, output, changes=tmp_path / "changes")
    assert contents(output) == contents(tmp_path / "clean")
    assert not any(path.is_dir() and not any(path.iterdir()) for path in output.glob("[0-9]/*"))
    return unfinished, report.cooked


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@needs_signals
@pytest.mark.parametrize(("how", "stride"), [("SIGKILL", 1), ("SIGINT", 2)])
def test_a_build_killed_at_any_point_recovers(tmp_path, change, how, stride):
    cook(change, shutil.copytree(tmp_path / "old", tmp_path / "undisturbed"), changes=tmp_path / "owed")
    seen = set()
    for count in range(0, 1000, stride):
        output = shutil.copytree(tmp_path / "old", tmp_path / f"out{count}")
        (tmp_path / "changes").unlink(missing_ok=True)
        if not killed_build(change, output, count, getattr(signal, how), changes=tmp_path / "changes"):
            break
        listed = (tmp_path / "changes").exists()
        seen.add(check_recovery(tmp_path, change, output))
        assert listed or (tmp_path / "changes").read_text() == (tmp_path / "owed").read_text()
    assert {(False, 3), (True, 0)} <= seen
    assert any(0 < cooked < 3 for _, cooked in seen), "finished tiles are kept"


def test_a_full_disk_is_an_error_and_the_next_build_recovers(tmp_path, change, monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    errors = []
    for count in range(0, 40, 2):
        output = shutil.copytree(tmp_path / "old", tmp_path / f"out{count}")
        with monkeypatch.context() as patch:
            interrupt_at(count, full, patch.setattr)
            errors.append(build(change, output, jobs=1).assets[0].error)
        check_recovery(tmp_path, change, output)
    assert sum("cannot write: No space left on device" in (error or "") for error in errors) > 8


def test_a_real_limit_on_writing(tmp_path, change):
    resource = pytest.importorskip("resource", reason="Windows has no limit on the size of a file")
    output = shutil.copytree(tmp_path / "old", tmp_path / "out")
    result = subprocess.run(
        [*COOK, "build", change, "-o", output],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert "cannot write: File too large" in result.stderr
    check_recovery(tmp_path, change, output)


def test_a_build_waits_for_a_reader_of_its_tiles(tmp_path, change, monkeypatch):
    """Windows neither replaces nor removes an open file. Here one is closed whenever the build pauses."""
    output = shutil.copytree(tmp_path / "old", tmp_path / "out")
    removed = min(contents(output).keys() - contents(tmp_path / "clean").keys())
    with open(output / removed, "rb") as last, open(output / "0/0/0.qm", "rb") as first:
        readers, sleep = [last, first], time.sleep
        monkeypatch.setattr(time, "sleep", lambda pause: readers.pop().close() if readers else sleep(pause))
        cook(change, output)
    assert contents(output) == contents(tmp_path / "clean")


def test_a_cache_on_another_file_system(tmp_path, change, monkeypatch):
    def replace(source, target, real=os.replace):
        if ("cache" in pathlib.Path(source).parts) != ("cache" in pathlib.Path(target).parts):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    cook(change, tmp_path / "out", cache_dir=tmp_path / "cache")
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_a_second_build_says_so_and_waits(tmp_path, change):
    output = tmp_path / "old"
    before = contents(output)
    with locked(output, tmp_path / "another cache"):
        second = subprocess.Popen([*COOK, "build", change, "-o", output], stderr=subprocess.PIPE, text=True)
        assert "held by another build; waiting" in second.stderr.readline()
        assert contents(output) == before
    second.communicate()
    assert second.returncode == 0
    assert contents(output) == contents(tmp_path / "clean")


def test_builds_that_race_end_whole(tmp_path, change):
    reports = []
    racers = [
        threading.Thread(target=lambda: reports.append(cook(change, tmp_path / "out"))) for _ in range(3)
    ]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert sorted(report.cooked for report in reports) == [0, 0, 3]
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


@pytest.mark.parametrize("side", [17, 129])
def test_tiles_reach_the_disk_before_the_state_that_vouches_for_them(tmp_path, monkeypatch, side):
    asset, out = write_asset(tmp_path / "a.terrain", heights("hills", side, side), TILES), tmp_path / "out"
    flushed = set()

    def note(inodes):
        if not (out / ".cook" / "state.json").exists():
            flushed.update(inodes)

    def files():
        return {path.stat().st_ino for path in [out / "layer.json", *out.glob("*/*/*.terrain")]}

    monkeypatch.setattr(os, "fsync", lambda file: note([os.fstat(file).st_ino]))
    monkeypatch.setattr(os, "sync", lambda: note(files()), raising=False)
    build(asset, out).raise_errors()
    assert files() <= flushed


def test_a_users_file_reaches_the_disk_before_it_replaces_the_old_one(tmp_path, monkeypatch):
    (path := tmp_path / "recipe.toml").write_bytes(b"old")
    seen = []
    monkeypatch.setattr(os, "fsync", lambda file: seen.append((os.fstat(file).st_size, path.read_bytes())))
    write_atomically(path, b"longer")
    assert seen == [(6, b"old")] and path.read_bytes() == b"longer"
