"""How well a grid drains, measured by steepest descent, with none of the cooker's code."""

import math
from typing import NamedTuple

import numpy as np


class Figures(NamedTuple):
    drained: float  # The share of the samples whose water reaches the border.
    exponent: float  # Of the power law that best gives slope from catchment area, over all inner samples.


def figures(heights, spacing):
    rows, columns = heights.shape
    own = np.arange(heights.size).reshape(heights.shape)
    receivers, slopes = own.copy(), np.zeros(heights.shape)
    for i, j in [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]:
        near = np.s_[1 + i : rows - 1 + i, 1 + j : columns - 1 + j]
        slope = (heights[1:-1, 1:-1] - heights[near]) / math.hypot(i, j) / spacing
        np.copyto(receivers[1:-1, 1:-1], own[near], where=slope > slopes[1:-1, 1:-1])
        np.maximum(slopes[1:-1, 1:-1], slope, out=slopes[1:-1, 1:-1])
    areas, ends = [1] * heights.size, receivers.ravel()
    order = np.argsort(-heights, axis=None)
    for sample, receiver in zip(order.tolist(), ends[order].tolist(), strict=True):
        areas[receiver] += areas[sample] * (receiver != sample)
    for _ in range(heights.size.bit_length()):
        ends = ends[ends]
    border = np.pad(np.zeros((rows - 2, columns - 2), bool), 1, constant_values=True).ravel()
    falls = slopes.ravel() > 0
    exponent = np.polyfit(np.log(areas)[falls], np.log(slopes.ravel()[falls]), 1)[0]
    return Figures(float(border[ends].mean()), float(exponent))
