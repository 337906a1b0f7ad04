"""`cook serve --edit`: what Apply and Undo write, and what they refuse to."""

import errno
import json
import os
import tomllib

import pytest

from cook.errors import CookError
from cook.preview.draft import GAME_AXES, Drafter, DraftRequest
from cook.preview.editor import PageEditor
from cook.preview.recipe_file import RecipeFile
from cook.recipe.discover import AssetSource
from formats.text import decode_text
from tests.preview.support import REQUEST, ask, draft, outcome, state, token, write
from tests.system import symlink
from tests.verify.support import hills, write_dem

STEP = {"tool": "raise", "amount": 2, "target": {"mode": "rect", "x0": 2, "z0": 3, "x1": 9, "z1": 7}}
RECIPE = """\
# Höhen

[[steps]]   # First.
tool   = 'smooth'

[mesh]
effort = "fast"  # For now."""


def height(preview, x=5, y=-5):
    return json.loads(ask(preview.url, f"/_preview/ground?x={x}&y={y}").body)["height"]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def add_step(editor):
    editor.apply(DraftRequest(**REQUEST), Drafter(GAME_AXES))


@pytest.fixture
def editor(tmp_path):
    (path := tmp_path / "a.toml").write_bytes(RECIPE.encode())
    return PageEditor(AssetSource("a", (path,)), path, None)


@pytest.fixture
def recipe(editor):
    return editor.recipe


def test_apply_adds_the_step_and_undo_takes_it_back(serve, asset, tmp_path):
    (path := asset / "recipe.toml").write_bytes(RECIPE.encode())
    outcome(preview := serve(asset, edit=True))
    before, low = files_in(tmp_path), height(preview)
    for count in (1, 2):
        assert write(preview, "apply").status == 200
        outcome(preview)
        assert height(preview) == pytest.approx(low + 2 * count, abs=0.21)
    text = draft(preview)["text"]
    assert files_in(tmp_path) == before | {path: f"{RECIPE}\n\n{text}\n{text}".encode()}
    for _ in range(2):
        assert state(preview)["recipe"]["undo"] == "add raise" and write(preview, "undo").status == 200
        outcome(preview)
    assert files_in(tmp_path) == before and height(preview) == low
    assert state(preview)["recipe"]["undo"] is None and write(preview, "undo").status == 422


def test_only_the_page_of_an_editing_server_may_write_and_only_valid_steps(serve, asset, tmp_path):
    outcome(looking := serve(asset))
    outcome(editing := serve(asset, edit=True, origins=["*"]))
    before, secret = files_in(tmp_path), token(editing)
    for path in ("/", "/_preview/state"):  # Another program on the machine can read these.
        reply = ask(editing.url, path)
        assert secret not in f"{reply.headers}{reply.body}"
    assert state(editing)["locked"] and not state(editing)["editable"]
    for route in ("apply", "arrange", "layer", "properties", "undo", "redo"):
        assert write(looking, route).status == write(looking, route, {"X_Cook_Token": secret}).status == 403
        for headers in (
            {"X_Cook_Token": None},
            {"X_Cook_Token": "é"},
            {"Origin": None},
            {"Origin": "http://localhost:5173"},
            {"Sec_Fetch_Site": "same-site"},
            {"Host": "example.test", "Origin": "http://example.test"},
        ):
            assert write(editing, route, headers).status == 403, headers
        assert ask(editing.url, f"/_preview/{route}", X_Cook_Token=secret).status == 404
    assert "Access-Control-Allow-Origin" not in ask(editing.url, "/_preview/state", Origin="null").headers
    assert ask(editing.url, "/").headers["Content-Security-Policy"] == "frame-ancestors 'none'"
    for values in ({"amount": "lots"}, {"amount": "1", "x = 1\n[mesh]\ny": "1"}):
        assert write(editing, "apply", values=values).status == 422
    assert files_in(tmp_path) == before


def test_a_bare_dem_gets_the_recipe_that_was_named(serve, cli, tmp_path):
    dem = write_dem(tmp_path / "dem [1].tif", hills(9), 7, 46, 0.1)
    (tmp_path / "dem [1].toml").write_text("# Someone else's.\n")
    path, square = (
        tmp_path / "dem [1]-2.toml",
        {"points": [[7.1, 45.5], [7.5, 45.9]], "values": {"amount": "50"}},
    )
    outcome(preview := serve(dem, edit=True, settings=["mesh.effort=fast", "mesh.max_error=1"]))
    assert state(preview)["recipe"].items() >= {"path": str(path), "exists": False, "undo": None}.items()
    low, text = height(preview, 7.3, 45.7), draft(preview, **square)["text"]
    write(preview, "apply", **square)
    outcome(preview)
    assert path.read_text() == text and height(preview, 7.3, 45.7) == pytest.approx(low + 50, abs=2)
    assert cli("check", path).status == 0
    assert RecipeFile(AssetSource("dem", (dem,)), dem, None).path == path  # The next run continues with it.
    write(preview, "undo")
    outcome(preview)
    assert not path.exists() and height(preview, 7.3, 45.7) == low


def test_the_recipe_is_the_strongest_one_that_the_build_reads(asset, tmp_path):
    source = AssetSource("Hills", (asset,))
    assert RecipeFile(source, asset, tmp_path / "more.toml").path == tmp_path / "more.toml"
    (asset / "recipe.toml").rename(asset / "Recipe.TOML")
    assert RecipeFile(source, asset, None).path == asset / "Recipe.TOML"
    (asset / "Recipe.TOML").unlink()
    add_step(PageEditor(source, asset, None))
    assert (asset / "recipe.toml").read_text().startswith("[[steps]]\n")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "codec"), [("", "utf-8"), *(("\ufeff", f"utf-{n}") for n in ("8", "16-le", "16-be"))]
)
@pytest.mark.parametrize("text", [RECIPE, "steps = [  # Inline.\n  { tool = 'smooth' },  # First.\n]\n"])
def test_encoding_line_endings_and_comments_are_kept(editor, recipe, text, mark, codec, newline):
    recipe.path.write_bytes(before := (mark + text.replace("\n", newline)).encode(codec))
    add_step(editor)
    after = decode_text(data := recipe.path.read_bytes())
    assert tomllib.loads(after)["steps"] == [{"tool": "smooth"}, STEP]
    assert data == (mark + after.replace("\n", newline)).encode(codec)
    assert set(text.splitlines()) <= set(after.splitlines())
    editor.travel("undo")
    assert recipe.path.read_bytes() == before


def test_mixed_line_endings_are_kept(editor, recipe):
    recipe.path.write_bytes(before := b"[[steps]]\r\ntool = 'smooth'\n\n[[steps]]\ntool = 'smooth'\r\n")
    add_step(editor)
    assert recipe.path.read_bytes().startswith(before + b"\r\n[[steps]]\r\n")


def test_what_an_editor_saved_is_never_overwritten(editor, recipe):
    recipe.path.write_text(saved := "# Saved since the page loaded.\n")
    add_step(editor)
    assert recipe.path.read_text().startswith(saved)
    recipe.path.write_text(saved := recipe.path.read_text().replace("amount = 2", "amount = 3"))
    with pytest.raises(CookError, match="changed in another program"):
        editor.travel("undo")
    assert recipe.path.read_text() == saved
    for half_saved in ("[mesh", "steps = 3"):
        recipe.path.write_text(half_saved)
        with pytest.raises(CookError, match=r"a\.toml: "):
            add_step(editor)
        assert recipe.path.read_text() == half_saved


def test_a_save_just_before_the_write_is_noticed(editor, recipe, monkeypatch):
    def save_meanwhile(data, text):
        recipe.path.write_text("# Saved.\n")
        return data + b"#"

    monkeypatch.setattr(recipe, "with_text", save_meanwhile)
    with pytest.raises(CookError, match="changed in another program"):
        add_step(editor)
    assert recipe.path.read_text() == "# Saved.\n"


def test_links_and_permissions_are_kept(editor, recipe, tmp_path):
    (real := recipe.path.rename(tmp_path / "real.toml")).chmod(0o440)
    symlink(recipe.path, real)
    with pytest.raises(CookError, match="read-only"):
        add_step(editor)
    real.chmod(0o640)
    mode = real.stat().st_mode
    add_step(editor)
    assert recipe.path.is_symlink() and real.stat().st_mode == mode
    assert "raise" in real.read_text("utf-8")


def test_a_full_disk_leaves_the_recipe_as_it_was(editor, recipe, monkeypatch):
    def refuse_growth(descriptor):
        """A network file system reports a full disk only when the file is flushed."""
        if os.fstat(descriptor).st_size > len(before):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    add_step(editor)
    before = recipe.path.read_bytes()
    monkeypatch.setattr(os, "fsync", refuse_growth)
    with pytest.raises(CookError, match="No space"):
        add_step(editor)
    assert recipe.path.read_bytes() == before
