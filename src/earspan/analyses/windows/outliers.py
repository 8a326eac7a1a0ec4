"""Frames in which a whole layer is far larger than usual, as some transformers have in pauses."""

from typing import NamedTuple

import torch
from torch import Tensor

from earspan.inputs.audio.recordings import Samples
from earspan.runtime.runner import Runner

TIMES_THE_MEDIAN = 6  # of a frame's squared distance from the mean
SUSPECT = 0.3  # of its variance: with more in a first look, a layer is also measured without them


class Outliers(NamedTuple):
    """Sums over a layer's frames."""

    frames: float
    outlying_frames: float
    variance: float
    outlying_variance: float


def find_outliers(centred: Tensor) -> tuple[Tensor, Outliers]:
    """Which frames of one layer's centred response [..., unit] are outliers, and their sums."""
    sizes = torch.linalg.vector_norm(centred, dim=-1).square_().nan_to_num_(0, 0)
    outlying = sizes > TIMES_THE_MEDIAN * sizes.median()
    sums = outlying.sum(), sizes.sum(), (sizes * outlying).sum()
    return outlying, Outliers(sizes.numel(), *map(float, sums))


def suspect_layers(runner: Runner, blocks: Samples, kept: range) -> list[str]:
    """The layers whose outliers carry much of their variance in these blocks."""
    suspects = []
    for name, response in runner.framing.by_layer(runner.respond(blocks, kept).bands).items():
        _, sums = find_outliers(response - response.mean(0))
        if sums.outlying_variance > SUSPECT * sums.variance:
            suspects.append(name)
    return suspects
