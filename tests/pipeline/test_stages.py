"""Each stage is cached by content, and the cache is never misread."""

import hashlib
import os
import re
import shutil

import numpy as np
import pytest

from cook.api.build import build
from cook.files import relative_path
from cook.pipeline.cache import over_budget
from cook.runtime import Tileset
from cook.store import EXPENDABLE, OUTPUT_VERSION, Store, file_name, names_in
from tests.pipeline.support import ROOT, contents, cook, findings, heights, write_asset
from tests.system import WINDOWS

PAINTED = """
layers = [{{ name = "grass", tint = "#00{tint}00" }}, {{ name = "snow" }}]
tiles = {{ tile_cells = 16, materials = false }}
[[steps]]
tool = "smooth"
radius = 2
[[steps]]
tool = "paint"
layer = "snow"
mask = {{ height = [{snow}, 99] }}
"""

# The fixtures' meshes under each output version. Add a line when you raise it; never change one.
MESHES = {
    2: "86dcb791baafdad5",
    3: "ac5572e08b7537ef",
    4: "ac5572e08b7537ef",
    5: "fef138648de793ee",
    6: "6097d78d6890b364",
}


def painted(folder, snow=1, tint=40):
    return write_asset(folder / "a.terrain", heights("hills", 65, 65), PAINTED.format(snow=snow, tint=tint))


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_other_meshes_need_another_output_version(tmp_path):
    digest = hashlib.sha256()
    for name in ("Island", "Quarry", "Valley"):
        cook(ROOT / f"fixtures/{name}.terrain", tmp_path / name)
        tileset = Tileset(tmp_path / name)
        for tile in (tileset.read(tile) for level in tileset.levels for tile in tileset.tiles(level)):
            digest.update(b"".join(part.tobytes() for part in (tile.u, tile.v, tile.height, tile.triangles)))
    found = digest.hexdigest()[:16]
    assert MESHES.get(OUTPUT_VERSION) == found, (
        f"raise OUTPUT_VERSION in cook/store.py, and add {found!r} to MESHES"
    )


def test_stages_cannot_reach_the_recipe():
    sources = [path for name in ("meshing", "attributes") for path in (ROOT / "cook" / name).glob("*.py")]
    assert len(sources) > 10
    assert [path.name for path in sources if re.search(r"terrain\.asset|\.recipe\b", path.read_text())] == []


def test_an_edit_redoes_only_the_stages_that_it_reaches(tmp_path):
    def counts(output="out", **edit):
        report = cook(painted(tmp_path, **edit), tmp_path / output, cache_dir=tmp_path / "cache")
        return report.cooked, report.meshed

    assert counts() == (21, 21)
    assert counts(snow=2) == (21, 0)
    assert counts(snow=2, tint=99) == (0, 0)
    assert "#009900" in (tmp_path / "out/layer.json").read_text()
    assert counts("second", snow=2, tint=99) == (21, 0)
    cook(tmp_path / "a.terrain", tmp_path / "clean")
    assert contents(tmp_path / "out") == contents(tmp_path / "second") == contents(tmp_path / "clean")


def test_the_cache_keeps_only_what_each_outputs_last_build_used(tmp_path):
    def entries(cache):
        return set(names_in(tmp_path / cache / ".cook-store"))

    def use(output, cache, **options):
        cook(painted(tmp_path), tmp_path / output, cache_dir=tmp_path / cache, **options)
        return entries(cache)

    fine, rough = use("fine", "only fine"), use("rough", "only rough", max_error=1)
    use("one", "both", max_error=0.5)
    use("one", "both")
    assert use("two", "both", max_error=1) == fine | rough
    shutil.rmtree(tmp_path / "one")
    use("two", "both", max_error=2)
    assert use("two", "both", max_error=1) == rough


def test_the_cache_stays_under_the_source_and_twice_the_tiles(tmp_path):
    np.save(tmp_path / "h.npy", (100 * heights("hills", 400, 400)).astype(np.int16))
    (recipe := tmp_path / "a.toml").write_text(
        '[[source]]\nfiles = ["h.npy"]\n[[steps]]\ntool = "smooth"\nradius = 9'
    )
    cook(recipe, tmp_path / "out", cache_dir=tmp_path / "cache", max_error=60)
    assert size(tmp_path / "cache/.cook-store") <= 2 * 400**2 + 2 * size(tmp_path / "out")


def test_an_entry_that_a_tile_and_the_build_both_use_counts_once(tmp_path):
    keys = ["block", f"{EXPENDABLE}page"]
    for key in keys:
        Store(tmp_path).put(key, {"a": np.arange(99)})
    names = set(map(file_name, keys))
    for budget, dropped in ((size(tmp_path), 0), (size(tmp_path) - 1, 1)):
        assert (
            len(over_budget(tmp_path, names, [file_name("block")], lambda budget=budget: budget)) == dropped
        )


@pytest.fixture
def source(tmp_path):
    np.save(tmp_path / "h.npy", heights("hills", 300, 40))
    cook(tmp_path / "h.npy", tmp_path / "clean", effort="fast")
    return tmp_path / "h.npy"


@pytest.mark.parametrize("killed", [False, True])
def test_a_source_saved_during_a_build_and_then_restored(tmp_path, source, killed, monkeypatch):
    def save_after_hashing(store, key, arrays, put=Store.put):
        if not saves:
            saves.append(np.save(source, original + 50))
        put(store, key, arrays)

    def stop(task, done, total):
        if killed and "cooking" in task and done == total:
            raise KeyboardInterrupt

    original, saves = np.load(source) + 1, []
    np.save(source, original)  # Other heights than any that this process has seen.
    with monkeypatch.context() as patch:
        patch.setattr(Store, "put", save_after_hashing)
        if killed:
            with pytest.raises(KeyboardInterrupt):
                cook(source, tmp_path / "out", effort="fast", progress=stop, jobs=1)
        else:
            cook(source, tmp_path / "out", effort="fast", jobs=1)
            assert findings(tmp_path / "out", source) == []
    np.save(source, original)
    cook(source, tmp_path / "out", effort="fast")
    assert saves and findings(tmp_path / "out", source) == []


def test_a_source_that_keeps_changing_is_an_error(tmp_path, source):
    report = build(source, tmp_path / "out", effort="fast", progress=lambda *_: source.touch())
    assert "h.npy: kept changing while it was being read" in report.assets[0].error
    assert not (tmp_path / "out").exists()


def test_force_trusts_nothing_cached(tmp_path, source):
    cook(source, tmp_path / "out", effort="fast")
    store = Store(tmp_path / "out/.cook/store")
    for key in (name.rpartition(".")[0] for name in list(names_in(store.folder))):
        store.put(key, {name: np.zeros_like(array) for name, array in store.get(key).items()})
    report = cook(source, tmp_path / "out", effort="fast", force=True)
    assert report.meshed == report.tiles
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")
    shutil.rmtree(tmp_path / "out/0")
    assert cook(source, tmp_path / "out", effort="fast").meshed == 0
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "f4", "f8", "u8", "?"])
@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (7,), (5, 3), (2, 4, 3)])
def test_the_store_returns_what_it_was_given(tmp_path, dtype, shape):
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    bits = np.random.default_rng(0).integers(0, 2 if dtype == "?" else 256, size, np.uint8)
    Store(tmp_path).put("key", {"a": (array := bits.view(dtype).reshape(shape).T)})
    found = Store(tmp_path).get("key")["a"]
    assert (found.dtype, found.shape, found.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_any_name_survives_the_list_of_changes(tmp_path):
    names = ["#hash", " space", "é"]
    if not WINDOWS:  # It allows none of these.
        names += ["two\nlines", '"quoted', "back\\slash"]
    for name in names:
        write_asset(tmp_path / "src" / f"{name}.terrain", heights("flat", 2, 2))
    build(tmp_path / "src", tmp_path / "out", changes=tmp_path / "changes").raise_errors()
    assert len((tmp_path / "changes").read_text("utf-8").splitlines()) == len(names) * 3
    assert findings(tmp_path / "out", (), only=tmp_path / "changes") == []


def test_paths_on_different_windows_drives(monkeypatch):
    import ntpath

    with monkeypatch.context() as patch:
        patch.setattr(os, "path", ntpath)
        found = relative_path(r"C:\assets\a", r"D:\cache"), relative_path(r"D:\out", r"D:\cache")
    assert found == (r"C:\assets\a", r"..\out")
