"""What a build system feels: start-up, builds with little or nothing to do, and size."""

import shutil
from pathlib import Path

from bench.dems import write_hills
from bench.harness import Run, best, build, cook, show

_NOISE = '[[steps]]\ntool = "noise"\namplitude = 30\nwavelength = 120\noctaves = 5\n'


def _new_asset(folder: Path, samples: int) -> Path:
    cook("new", folder, "--samples", samples)
    (folder / "recipe.toml").write_text(_NOISE)
    return folder


def startup(data: Path, scratch: Path) -> None:
    asset = _new_asset(scratch / "Small.terrain", 257)
    show("cook --help", best(lambda: cook("--help")).wall, "s", 0.3)
    show("a warm cook of a 257² asset", best(lambda: build(asset, scratch / "out")).wall, "s", 1.5)
    cold = {"COOK_COMPILE_CACHE": str(scratch / "kernels")}
    first = cook("build", data / "N44W072.tif", "-o", scratch / "first", environment=cold)
    show("a first run, which compiles: N44W072.tif", first.wall, "s", 35)


def incremental(data: Path, scratch: Path) -> None:
    def again(source: Path) -> Run:
        return cook("build", source, "-o", scratch / "out", "--json")

    source = f'[[source]]\nfiles = ["{data / "borneo_8401x1201.tif"}"]\n[mesh]\nmax_error = 5\n'
    (recipe := scratch / "borneo.toml").write_text(source)
    build(recipe, scratch / "out")
    show("nothing changed: Borneo", best(lambda: again(recipe)).wall, "s", 0.5)
    amounts = iter(range(20, 100, 10))

    def brush() -> Run:
        target = f'{{ mode = "brush", points = [{_inland(data)}], radius = 500 }}'
        recipe.write_text(f'{source}[[steps]]\ntool = "raise"\namount = {next(amounts)}\ntarget = {target}\n')
        return again(recipe)

    run = best(brush)
    show("one brush step on Borneo", run.wall, "s", 3)
    show("  most tiles recooked on a level", max(level["cooked"] for level in run.asset["levels"]), "", 4)

    asset = _new_asset(scratch / "many/0.terrain", 65)
    for number in range(1, 200):
        shutil.copytree(asset, asset.with_stem(str(number)))
    show("200 assets of 65²", build(asset.parent, scratch / "out").wall, "s")
    show("  nothing changed", best(lambda: again(asset.parent)).wall, "s", 1)

    (sheets := scratch / "sheets").mkdir()
    for number in range(2000):
        write_hills(sheets / f"{number}.tif", 50, number // 50 * 50, number % 50 * 50)
    show("2,000 sheets of 50²", build(sheets, scratch / "out").wall, "s")
    show("  nothing changed", best(lambda: again(sheets)).wall, "s", 2)


def _inland(data: Path) -> list[float]:
    """The middle of the first block of Borneo, from the centre eastward, that has no void."""
    import rasterio

    with rasterio.open(data / "borneo_8401x1201.tif") as file:
        valid = file.read_masks(1)[560:640]
        column = next(c for c in range(4200, file.width, 40) if valid[:, c - 40 : c + 40].all())
        return [float(value) for value in file.xy(600, column)]


def scale(_data: Path, scratch: Path) -> None:
    runs = []
    for side in (3163, 10_000):
        dem = write_hills(scratch / "hills.tif", side)
        built = build(dem, scratch / "out")
        runs.append((built, cook("verify", scratch / "out", "--source", dem), side**2))
        show(f"{side**2 / 1e6:.0f} M samples, default settings: peak memory", built.megabytes, "MB", 1000)
        show("  CPU time a sample", built.cpu / side**2 * 1e6, "µs")
        show("  bytes a sample", built.asset["bytes"] / side**2)
        show("  samples a tile", side**2 / built.asset["tiles"])
        cache = sum(file.stat().st_size for file in (scratch / "out/.cook").rglob("*"))
        show("  cache bytes a sample", cache / side**2)
        show("  verify --source: peak memory", runs[-1][1].megabytes, "MB", 1000)
    (small, small_check, few), (large, large_check, many) = runs
    show("100 M against 10 M: peak memory", large.megabytes / small.megabytes, "×", 1.5)
    show("  time a sample", large.cpu / many / (small.cpu / few), "×", 1.2)
    show("  verify --source: peak memory", large_check.megabytes / small_check.megabytes, "×", 1.5)
