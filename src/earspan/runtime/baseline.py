"""A model's plain response to one block, as the yardstick for any other way of computing it."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.errors import EarspanError
from earspan.inputs.audio.recordings import Samples
from earspan.runtime.bands import Band
from earspan.runtime.runner import Runner

Array = NDArray[np.float64]
Response = list[Tensor]
"""To one block: [tick, frame in the tick, unit] for each band."""

# Mismatch is the share of a unit's variance that differs between two responses. A correlation
# falls by about as much, so this tolerance is 0.3% of a boxcar's window.
TOLERANCE = 0.002
UNIT_TOLERANCE = 5 * TOLERANCE  # for one unit, where the first is for a layer's mean
ROUNDING_STEPS = 5  # a unit that varies by fewer steps of its number format is constant
RARE_KURTOSIS = 25


class UnitStatistics(NamedTuple):
    level: Tensor
    """The mean square."""
    variance: Tensor
    kurtosis: Tensor
    early_sum: Tensor
    """The sum over the first half, scaled to the size of one frame. It tells functions apart."""


def unit_statistics(band: Band, first: Tensor, second: Tensor) -> UnitStatistics:
    """Each unit's statistics, from its responses [frame, unit] to two inputs.

    All but the level are those of their difference, so a position embedding does not inflate them.
    """
    difference = band.difference(first, second).cpu().double() / math.sqrt(2)
    early_sum = difference[: len(difference) // 2].sum(0) / math.sqrt(len(difference) / 2)
    squares = difference.square_()
    variance = squares.mean(0)
    kurtosis = squares.div_(variance).square_().mean(0)
    level = torch.ones_like(variance) if band.codes else first.cpu().double().square().mean(0)
    return UnitStatistics(level, variance, kurtosis, early_sum)


def _mean(squares: Tensor) -> Tensor:
    return squares.mean(0, dtype=torch.float64)


class Baseline:
    """Arrays are [unit], with the units of all layers in their order."""

    def __init__(self, runner: Runner, blocks: Samples) -> None:
        """`blocks` is [2, samples]. The first is the one that other responses are compared on."""
        self.framing, self.blocks = runner.framing, blocks
        self.ticks = blocks.shape[1] // self.framing.tick
        bands, self.uncovered = runner.respond(blocks, range(self.ticks))
        _check_covered(runner, self.uncovered, self.ticks)
        self.response = self._copy(bands, 0)

        statistics = []
        for band, both in zip(self.framing.bands, bands, strict=True):
            edge = self.uncovered * band.frames
            covered = both[:, edge : both.shape[1] - edge]
            statistics.append(torch.stack(unit_statistics(band, *covered)))
        level, variance, kurtosis, early_sum = self.framing.by_unit(statistics)
        steps = list(map(_resolution, self.framing.bands, self.response))
        self.resolution = self.framing.by_unit(steps)
        self.rare = kurtosis > RARE_KURTOSIS
        """Units that fired once or twice in the block, and so have little variance to judge by."""

        rounding = (ROUNDING_STEPS * self.resolution) ** 2 * level
        varies = variance > rounding
        # A constant unit is judged by its size, so that rounding passes but a position does not.
        self._scale = np.where(varies, variance, np.where(level > 0, 1000 * rounding, np.inf))
        self.signature = np.nan_to_num([np.sqrt(variance), early_sum], nan=0, posinf=0, neginf=0)
        self.signature[:, ~varies] = 0

    def respond(self, runner: Runner, blocks: Samples) -> list[Response]:
        bands = runner.respond(blocks, range(self.ticks)).bands
        return [self._copy(bands, row) for row in range(len(blocks))]

    def mismatch(
        self, response: Iterable[Tensor], over_ticks: Callable[[Tensor], Tensor] = _mean
    ) -> Array:
        """With the baseline, [..., unit]. `over_ticks` sums up one band's [tick, unit]."""
        differences = map(Band.difference, self.framing.bands, self.response, response)
        squares = (each.square_().mean(1).nan_to_num_(0, 0).cpu() for each in differences)
        return self.framing.by_unit([over_ticks(each) for each in squares]) / (2 * self._scale)

    def change(self, response: Response) -> Array:
        """Each unit's mismatch with the baseline. It is 1 or more if only one of them is finite."""
        pairs = zip(self.response, response, strict=True)
        broken = [(a.isfinite() != b.isfinite()).flatten(0, 1).any(0) for a, b in pairs]
        return self.mismatch(response) + self.framing.by_unit(broken)

    def set_aside_rounding(self, change: Array) -> None:
        """Stop judging the units that changed, given a change that should only have re-rounded."""
        # A code turns over at any small change, so that says nothing of what else it holds.
        codes = [torch.full([len(band.columns)], band.codes) for band in self.framing.bands]
        rounding = (change > UNIT_TOLERANCE) & ~self.rare & (self.framing.by_unit(codes) == 0)
        self._scale[rounding], self.resolution[rounding] = np.inf, 1

    def first_differing(self, mismatch: Array) -> str | None:
        """The first layer whose mismatch is too large, on average or in one unit."""
        harm = np.where(self.rare, mismatch / 100, mismatch)
        for name, units in self.framing.columns.items():
            if harm[units].mean() > TOLERANCE or harm[units].max() > UNIT_TOLERANCE:
                return name
        return None

    def _copy(self, bands: Sequence[Tensor], row: int) -> Response:
        return [band[row].unflatten(0, (self.ticks, -1)).clone() for band in bands]


def _check_covered(runner: Runner, uncovered: int, ticks: int) -> None:
    if uncovered > ticks // 3:
        seconds = runner.framing.tick / runner.model.sample_rate
        raise EarspanError(
            f"{runner.model.name} gives no frames for {uncovered * seconds:.3g} s of a "
            f"{ticks * seconds:.3g} s block. If it cuts its input to one length, declare that with "
            "wrap(block=SECONDS); if it needs that much sound for a frame, choose a longer block."
        )


def _resolution(band: Band, response: Tensor) -> Tensor:
    """The relative step of each unit's number format.

    It comes from the values and not their type: a half-precision layer is often cast to float.
    Small whole numbers, as a quantised layer has, fit every format, and are exact.
    """
    steps = torch.empty(len(band.columns), dtype=torch.float64)
    for units in band.layers.values():
        values = response[..., units].nan_to_num(0, 0, 0)
        formats = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
        narrowest = next(each for each in formats if values.to(each).to(values).equal(values))
        small = values.abs().max() < 256 or (values % 2 == 1).any()  # large ones may be rounded
        whole = values.round().equal(values) and small
        steps[units] = torch.finfo(torch.float64 if whole or band.codes else narrowest).eps
    return steps
