"""Whether padding after an input, or another input in its batch, changes a layer."""

import math

import numpy as np

from earspan.analyses.audit.sketches import Sketcher
from earspan.errors import EarspanError


def padding_reach(sketcher: Sketcher, rounding: dict[str, float]) -> dict[str, float]:
    """The samples before an input's end within which zeros after it change frames.

    It is infinite if they change all of the input, and NaN for a model of one input length.
    """
    if sketcher.model.block:
        return dict.fromkeys(sketcher.layers, math.nan)
    length = len(sketcher.sound) // 2
    padded = np.pad(sketcher.sound[:length], (0, length))
    changes = sketcher.change(sketcher.plain(length), sketcher.of(padded[None], sketcher.layers))
    reach = {}
    for name, change in changes.items():
        changed = (change > max(sketcher.shape_rounding, rounding[name])).nonzero()
        first = sketcher.stamp(name, int(changed[0])) if len(changed) else length
        reach[name] = math.inf if first < length / 10 else max(length - first, 0)
    return reach


def batch_change(sketcher: Sketcher, rounding: dict[str, float]) -> dict[str, float]:
    """The most that a neighbour in the batch changes a frame. NaN if the model takes no batch."""
    sound = sketcher.sound if sketcher.model.block else sketcher.sound[: len(sketcher.sound) // 2]
    largest = dict.fromkeys(sketcher.layers, 0.0)
    for row in (0, 1):
        batches = (np.roll([sound, gain * sound[::-1]], row, axis=0) for gain in (0.01, 5))
        try:
            quiet, loud = (sketcher.of(batch, sketcher.layers, row) for batch in batches)
        except EarspanError:
            return dict.fromkeys(sketcher.layers, math.nan)
        for name, change in sketcher.change(quiet, loud).items():
            largest[name] = max(largest[name], float((change * (change > rounding[name])).max()))
    return largest
