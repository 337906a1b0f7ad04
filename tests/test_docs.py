"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from cook import build
from cook.editing.schema import Recipe
from tests.system import WINDOWS

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "bench/README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
FENCE = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SAVED_AS = re.compile(r"# (\S+\.(?:toml|ninja|mk))\n")  # A fence that begins so is a file.


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    slow = shutil.ignore_patterns("Lakeland.terrain")  # Many examples cook every fixture.
    build(shutil.copytree(ROOT / "fixtures", folder / "fixtures", ignore=slow), folder / "out").raise_errors()
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, demo, tmp_path, monkeypatch):
    """`sh` and `python` fences run in order, where `make demo` has been. Others need more than is here."""
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "work"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    names = {}
    for kind, text in FENCE.findall(page.read_text("utf-8")):
        if saved := SAVED_AS.match(text):
            Path(saved[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(saved[1]).write_text(text, "utf-8")
        if kind == "sh":
            if WINDOWS:
                pytest.skip("the rest of the page is for a POSIX shell, which Windows lacks")
            result = subprocess.run(["sh", "-e", "-c", text], capture_output=True, text=True)
            assert result.returncode == 0, f"{text}\n{result.stdout}{result.stderr}"
        elif kind == "python":
            exec(compile(text, page.name, "exec"), names)
        elif kind == "toml":
            assert tomllib.loads(text).keys() <= {*Recipe.model_fields, "version", "extends"}, text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text("utf-8"))
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                anchor
            )
