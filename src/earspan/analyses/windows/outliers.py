"""Frames in which a whole layer is far larger than usual, as some transformers have in pauses."""

from typing import NamedTuple

import torch
from torch import Tensor

from earspan.analyses.windows.dataset import carried_by_few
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


NO_OUTLIERS = Outliers(1, 0, 1, 0)  # for codes, which have no size


def find_outliers(centred: Tensor) -> tuple[Tensor, Outliers]:
    """Which frames of one layer's response are outliers, and their sums.

    `centred` is [team, row, place, unit], less the mean over its rows. Among few rows a huge frame
    drags that mean along, and the others look large too. There the mean is taken again, with
    little weight on large frames.
    """
    by_place = centred.transpose(1, 2)
    sizes = _sizes(by_place, 1 / centred.shape[1])
    if not sizes.isfinite().all():  # one broken unit must not hide what the others do
        by_place = by_place.nan_to_num(0, 0, 0)
        sizes = _sizes(by_place, 1 / centred.shape[1]).nan_to_num_(0, 0)
    usual = sizes.median().clamp(min=1e-30)
    dragged = (sizes > TIMES_THE_MEDIAN * usual).any(-1)
    frames, weights = by_place[dragged], (usual / sizes[dragged].clamp(min=usual)).square()
    weights /= weights.sum(-1, keepdim=True)
    sizes[dragged] = _sizes(frames - weights[:, None] @ frames, weights).nan_to_num_(0, 0)

    outlying = sizes > TIMES_THE_MEDIAN * sizes.median()
    sums = outlying.sum(), sizes.sum(), (sizes * outlying).sum()
    return outlying.transpose(1, 2), Outliers(sizes.numel(), *map(float, sums))


def _sizes(centred: Tensor, own_share: Tensor | float) -> Tensor:
    """Squared distances from the true mean, given each frame's share in the one taken out."""
    squares = torch.linalg.vector_norm(centred, dim=-1).square_()
    return squares / (1 - own_share)


def suspect_layers(runner: Runner, blocks: Samples, kept: range) -> list[str]:
    """The layers whose outliers carry much of their variance in these blocks."""
    suspects = []
    for name, response in runner.framing.by_layer(runner.respond(blocks, kept).bands).items():
        if runner.framing.layers[name].codes:
            continue
        _, sums = find_outliers((response - response.mean(0))[None])
        variance = sums.outlying_variance / (sums.variance or 1)
        if carried_by_few(sums.outlying_frames / sums.frames, variance, SUSPECT):
            suspects.append(name)
    return suspects
