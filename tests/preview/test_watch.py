"""`watch` builds again after each kind of change, and not otherwise."""

import os
import signal
import subprocess
import sys
import threading

import pytest

from cook.api.watch import watch
from cook.errors import CookError
from tests.system import needs_signals
from tests.verify.support import hills, write_asset, write_dem

RAISE = '[[steps]]\ntool = "raise"\namount = 1\n'


@pytest.fixture
def follow(tmp_path):
    """Give a function that returns the next build's outcome, or None if none starts in so many seconds."""

    def start(*sources, output=tmp_path / "out", **options):
        stop, timers = threading.Event(), []
        builds = watch(
            sources, output, stop=stop, begin=lambda: timers[-1].cancel(), effort="fast", **options
        )

        def following(patience=30):
            timers.append(threading.Timer(patience, stop.set))
            timers[-1].start()
            return next(builds, None)

        return following

    return start


def is_good(outcome):
    return not isinstance(outcome, CookError) and outcome.ok


def test_an_edit_a_rename_and_a_new_recipe_are_seen(follow, tmp_path):
    asset = write_asset(tmp_path / "A.terrain", side=9)
    (asset / "recipe.toml").unlink()
    following = follow(asset)
    assert following().assets[0].cooked
    (asset / "recipe.toml").write_text(RAISE)
    assert following().assets[0].cooked
    (tmp_path / "saved").write_text(2 * RAISE)
    os.replace(tmp_path / "saved", asset / "recipe.toml")
    assert following().assets[0].cooked
    assert following(patience=0.3) is None


def test_new_assets_and_new_matches_of_a_pattern_are_seen(follow, tmp_path):
    world = tmp_path / "world"
    write_asset(world / "A.terrain", side=9)
    following = follow(world, output=world / "out")
    assert len(following().assets) == 1
    (world / "B.terrain/dem").mkdir(parents=True)
    (world / "B.terrain/recipe.toml").write_text('[[source]]\nfiles = ["dem/*.tif"]\n')
    assert not is_good(following())
    write_dem(world / "B.terrain/dem/a.tif", hills(9), 7, 46, 0.1)
    assert is_good(following())
    write_dem(world / "B.terrain/dem/b.tif", hills(9), 7.8, 46, 0.1)
    assert [bool(asset.cooked) for asset in following().assets] == [False, True]
    assert following(patience=0.3) is None


def test_a_failed_build_waits_for_the_file_it_lacks(follow, tmp_path):
    asset = write_asset(tmp_path / "A.terrain", 'extends = "../shared/studio.toml"\n', side=9)
    following = follow(asset)
    assert not is_good(following())
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/studio.toml").write_text(RAISE)
    assert is_good(following())


def test_a_source_that_is_not_there_yet(follow, tmp_path):
    following = follow(tmp_path / "A.terrain")
    assert not is_good(following())
    write_asset(tmp_path / "A.terrain", side=9)
    assert is_good(following())


def test_a_failure_is_not_repeated_until_something_changes(follow, tmp_path):
    following = follow(write_asset(tmp_path / "A.terrain", "[mesh", side=9))
    assert not is_good(following())
    assert following(patience=0.3) is None


@needs_signals
def test_the_command_builds_again_until_it_is_interrupted(tmp_path):
    asset = write_asset(tmp_path / "A.terrain", side=9)
    command = [
        sys.executable,
        "-m",
        "cook",
        "build",
        asset,
        "-o",
        tmp_path / "out",
        "--effort=fast",
        "--watch",
    ]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, **options) as process:
        try:
            waits = (line for line in process.stderr if "watching" in line)
            next(waits)
            before = (tmp_path / "out/0/0/0.qm").read_bytes()
            (asset / "recipe.toml").write_text(RAISE)
            next(waits)
            assert (tmp_path / "out/0/0/0.qm").read_bytes() != before
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
