"""Which files a `[[source]]` group means: its patterns and archives, less exclusions and quality rasters."""

import fnmatch
import glob
import os
import re
from pathlib import Path, PurePath

from cook.errors import InputError
from cook.inputs import Inputs
from cook.sources.archives import ARCHIVE, Member, is_archive, members
from cook.sources.damage import refuse_unsupported
from cook.sources.limits import MAX_FILES
from cook.sources.offline import any_case
from cook.sources.settings import SourceGroup
from cook.sources.surveys.kinds import CLOUDS, is_survey
from cook.workspace import Workspace

# What is taken from an archive that is named as a whole. Later rows count only if no earlier one matches.
_PACKED = (
    (".hgt", ".tif", ".tiff", ".asc", ".dt0", ".dt1", ".dt2", ".bil", ".flt", ".img", ".dem", ".xyz"),
    (".exr", ".nc", *CLOUDS),
)
# What a wide pattern such as dem/* finds beside the rasters.
SIDE_FILES = (".prj", ".xml", ".aux", ".ovr", ".msk", ".hdr", ".wld", ".tfw", ".tifw", ".pgw", ".stx", ".md")
# The quality rasters of ASTER, ALOS, Copernicus, TanDEM-X, ArcticDEM and REMA, and the products' prefixes.
_COMPANION = re.compile(
    r"(.+?)(?:_dem(?:_abs)?)?_(?:num|att|msk|stk|edm|flm|hem|wbm|acm|ql|am2|amp|com|cov|lsm|wam|count|countmt|mad"
    r"|m(?:ax|in)date|browse|matchtag|bitmask|datamask|ortho|hillshade)"
)
_ARCHIVE = re.compile(ARCHIVE + r"(?=[/\\].)", re.IGNORECASE)
_PRODUCTS = ("astgtm", "astwbd", "alpsmlc", "copernicus_dsm", "tdm1_")


def select(settings: SourceGroup, workspace: Workspace) -> list[Member]:
    """The files, assets and members of archives to open, in the order of the patterns."""
    found = find_files(settings, workspace.inputs)
    for pattern in settings.exclude:
        if len(kept := [one for one in found if not _is_excluded(one, pattern)]) == len(found):
            workspace.note(f"{pattern}: no source matches this pattern in `exclude`")
        if not (found := kept):
            raise InputError(
                f"{settings.files[0]}: `exclude` leaves no source, since {pattern} matches the rest"
            )
    stems = list(map(_stem, found))
    heights = {re.sub("_(dem|dsm|dtm)$", "", stem) for stem in stems if stem.endswith(("dem", "dsm", "dtm"))}
    companions = [one for one, stem in zip(found, stems, strict=True) if _is_companion(stem, heights)]
    if not companions or len(companions) == len(found):
        return found
    more = f" and {len(companions) - 1:,} more" if companions[1:] else ""
    workspace.note(f"{companions[0].name}{more}: left out, as quality rasters that come with the heights")
    left_out = set(companions)
    return [one for one in found if one not in left_out]


def find_files(settings: SourceGroup, inputs: Inputs) -> list[Member]:
    """All that the group's `files` match."""
    found = list(dict.fromkeys(one for pattern in settings.files for one in _expand(pattern, inputs)))
    if len(found) > MAX_FILES:
        raise InputError(f"{settings.files[0]}: matches {len(found):,} files, and the limit is {MAX_FILES:,}")
    return found


def find_named(settings: SourceGroup, names: set[str]) -> list[Member]:
    """Those of `find_files` that have one of these names. A mosaic's other files are not looked at."""
    likely = (
        pattern
        for pattern in settings.files
        if glob.has_magic(pattern) or re.search(ARCHIVE, pattern.lower()) or os.path.abspath(pattern) in names
    )
    inputs = Inputs()
    found = (one for pattern in likely for one in _expand(pattern, inputs))
    return list(dict.fromkeys(one for one in found if one.name in names))


def _expand(pattern: str, inputs: Inputs) -> list[Member]:
    for suffix in _ARCHIVE.finditer(pattern):
        matches = inputs.match(pattern[: suffix.start()] + any_case(suffix[0]))
        if archives := [Path(match) for match in matches if os.path.isfile(match)]:
            return _members_matching(archives, pattern, pattern[suffix.end() + 1 :])
    return [one for path in _matches(pattern, inputs) for one in rasters_in(path)]


def _members_matching(archives: list[Path], pattern: str, inner: str) -> list[Member]:
    """Within an archive, `*` also matches across folders."""
    inner = inner.replace("\\", "/").replace("**/", "*").lower()
    every = [one for archive in archives for one in members(archive) if one.suffix not in SIDE_FILES]
    if not (found := [one for one in every if fnmatch.fnmatchcase(one.inside.lower(), inner)]):
        held = ", ".join(one.inside for one in every[:5]) or "nothing"
        raise InputError(f"{pattern}: no member matches this in `files`; the archive holds {held}")
    return found


def rasters_in(path: Path) -> list[Member]:
    """The DEMs in an archive. Any other path is its own only member."""
    if not is_archive(path) or path.is_dir():
        return [Member(path)]
    every = members(path)
    for suffixes in _PACKED:
        if found := [one for one in every if one.inside.lower().endswith(suffixes)]:
            return found
    for one in every:
        refuse_unsupported(one, b"")
    raise InputError(
        f"{path}: holds no DEM: no file in it ends in {', '.join(_PACKED[0])}; "
        f"name any other outright, as in {path.name}/{every[0].inside if every else 'NAME'}"
    )


def _matches(pattern: str, inputs: Inputs) -> list[Path]:
    if glob.has_magic(pattern) and glob.has_magic(re.sub(r"\[[*?[]\]", "", pattern)):
        stem, suffix = os.path.splitext(pattern)
        found = map(Path, inputs.match(stem + any_case(suffix)))
        paths = [path for path in found if _is_source(path) and not _is_side_file(path)]
        if not paths:
            raise InputError(f"{pattern}: no source matches this pattern in `files`")
        return paths
    paths = [Path(match) for match in inputs.match(pattern)]
    if not paths:
        raise InputError(f"{re.sub(r'.([*?[])]', lambda match: match[1], pattern)}: no such file or folder")
    if not _is_source(paths[0]):
        raise InputError(
            f'{paths[0]}: is neither a file nor an asset; for the rasters in a folder write "FOLDER/*.tif"'
        )
    return paths


def _is_side_file(path: Path) -> bool:
    return path.suffix.lower() in SIDE_FILES and not (path.is_file() and is_survey(Member(path)))


def _is_source(path: Path) -> bool:
    return os.path.isfile(path) or any((path / name).is_file() for name in ("terrain.json", "recipe.toml"))


def _is_excluded(member: Member, pattern: str) -> bool:
    """Whether `pattern` matches the end of its path, its archive's or a folder's, in any letter case."""
    pattern = re.sub(r"^(\.\.?/|\*\*/)+", "", pattern.replace("\\", "/")).replace("/**", "/*").lower()
    path = PurePath(member.name.lower())
    is_folder = pattern.endswith(("/", "/*")) or not re.search(r"[*?[]", pattern)
    names = (path, *path.parents) if is_folder else (path, PurePath(str(member.path).lower()))
    return bool(pattern.strip("./")) and any(name.match(pattern) for name in names)


def _stem(member: Member) -> str:
    return os.path.splitext(os.path.basename(member.name.lower()).removesuffix(".gz"))[0]


def _is_companion(stem: str, heights: set[str]) -> bool:
    """Whether a file is named as a quality raster, of a known product or of one of the sheets `heights`."""
    match = _COMPANION.fullmatch(stem)
    return match is not None and (match[1] in heights or match[1].startswith(_PRODUCTS))
