"""Routers and converters write a height of 0 where they know none."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from cook.arrays import Bools, Floats
from cook.editing.shapes import lines_of
from cook.editing.step import Step
from cook.editing.tool import EditContext
from formats.geojson import Feature

_FAR = 10.0  # Metres from 0.


def forget_zeros(features: list[Feature], file: Path, step: Step, context: EditContext) -> None:
    """Turn each run of heights of 0 into NaN, with a warning, if the ground is far from 0 along it."""
    lines = [
        (feature, line) for feature in features for line in lines_of(feature) if (line[:, 2:] == 0).any()
    ]
    if not (lines and context.space.crs):
        return
    points, box = np.concatenate([line for _, line in lines]), context.box
    x, y = points[:, 0].clip(box.west, box.east), points[:, 1].clip(box.south, box.north)
    sea = context.sea_level
    ground = context.ground.heights(step.index, x, y) - (sea.at(x, y) if sea else 0)
    starts, labels = np.cumsum([len(line) for _, line in lines]), []
    for (feature, line), under in zip(lines, np.split(ground, starts[:-1]), strict=True):
        # A polygon at 0 over a deep floor may be the sea's surface, so only higher ground counts for it.
        is_far = (under if feature.polygons else abs(under)) > _FAR
        for start, end in _runs(line[:, 2] == 0):
            if line[start, 2] == 0 and is_far[start:end].any():
                line[start:end, 2] = np.nan
                labels.append(feature.label)
    if labels:
        more = f" (and {len(set(labels)) - 1:,} more)" if len(set(labels)) > 1 else ""
        context.workspace.warn(
            f"{file}: {labels[0]}{more}: has heights of 0 where the ground is far from 0, so those parts are "
            "draped; `drape = true` drapes all, and a height of 0.001 is kept"
        )


def known_and_unknown(line: Floats) -> list[Floats]:
    """Split a line into parts with heights and parts without, which share their ends."""
    if not np.isnan(line).any():
        return [line]
    is_unknown = np.isnan(line[:, 2])
    draped = is_unknown[:-1] | is_unknown[1:]
    return [line[start : end + 1, : 2 if draped[start] else 3] for start, end in _runs(draped)]


def _runs(flags: Bools) -> list[tuple[int, int]]:
    """The start and end of each run of equal flags."""
    return list(pairwise([0, *(np.flatnonzero(np.diff(flags)) + 1).tolist(), len(flags)]))
