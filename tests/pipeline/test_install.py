"""The package as others get it, and the cache of compiled kernels."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

import cook
from tests.pipeline.support import COOK, ROOT, run

BILINEAR = (
    "import numpy as n, cook.surface.bilinear as b; print(b.bilinear(n.eye(2), 0, 0, *n.full((2, 1), .5)))"
)
ANNOUNCED = (
    f"import logging, sys; logging.basicConfig(level='INFO'); {BILINEAR}; print('numba' in sys.modules)"
)


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_an_install_cooks_a_fixture_outside_the_checkout(tmp_path, how):
    """The dependencies are borrowed from this environment, so that nothing is fetched."""
    pytest.importorskip("pip", reason="this Python has no pip")
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if how == "wheel":
        assert run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, ROOT).returncode == 0
        package = next(tmp_path.glob("terrain_cook-*.whl"))
    elif (ROOT / ".git").exists() and shutil.which("git"):
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs git and a checkout")
    home = tmp_path / "home"
    venv.create(home)
    site = sysconfig.get_path("purelib", vars={"base": home})
    result = run(*pip, "install", *offline, "--target", site, package)
    assert result.returncode == 0, result.stderr
    with open(f"{site}/borrowed.pth", "w") as file:
        file.write(sysconfig.get_path("purelib"))
    asset = shutil.copytree(ROOT / "fixtures/Quarry.terrain", tmp_path / "Quarry.terrain")

    python = shutil.which("python", path=sysconfig.get_path("scripts", "venv", {"base": home}))
    command = shutil.which("cook", path=f"{site}/bin")

    def installed(*arguments):
        return run(python, *arguments, cwd=tmp_path, env={"PYTHONPATH": ""})

    assert installed("-c", "import cook; print(cook.__file__)").stdout.startswith(site)
    assert installed(command, "build", asset, "-o", "out").returncode == 0
    assert installed(command, "verify", "out", "--source", asset).returncode == 0
    assert os.path.exists(f"{site}/cook/preview/page/index.html")


def test_the_compile_cache_survives_a_race_a_move_and_damage(tmp_path):
    def start(cache):
        environment = os.environ | {"COOK_COMPILE_CACHE": str(cache), "PYTHONPATH": str(ROOT)}
        return subprocess.Popen(
            [sys.executable, "-c", ANNOUNCED], stdout=-1, stderr=-1, text=True, env=environment
        )

    def compiled(process):
        out, error = process.communicate()
        assert out.split() == ["[0.5]", str("compiling" in error)], "only compiling imports numba\n" + error
        return "compiling" in error

    assert True in [compiled(racer) for racer in [start(tmp_path / "a") for _ in range(2)]]
    kept = shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy)
    assert not compiled(start(kept))
    for file in kept.rglob("*.o"):
        file.write_bytes(file.read_bytes()[:40])
    assert compiled(start(kept))
    assert not list((ROOT / "cook").rglob("*.o")), "nothing is written into the install"


def test_help_imports_nothing_heavy():
    result = run(*COOK, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "build" in result.stdout
    assert not {line.split("|")[-1].strip() for line in result.stderr.splitlines()} & {"numpy", "pydantic"}


@pytest.mark.parametrize("name", cook.__all__)
def test_each_public_name_is_there(name):
    assert callable(getattr(cook, name))
    assert getattr(cook, name).__doc__
