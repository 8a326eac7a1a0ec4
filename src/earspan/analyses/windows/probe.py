"""What a few blocks show about a model before the measurement starts."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.analyses.windows.moments import ROUNDING_STEPS
from earspan.analyses.windows.responses import LAG_SECONDS, Band, Recorder, by_unit
from earspan.errors import EarspanError
from earspan.inputs.audio.pool import Pool
from earspan.inputs.audio.recordings import Samples
from earspan.inputs.audio.splicing import join
from earspan.runtime.kernels import Kernels, has_bfloat16, worthwhile

# Mismatch is the share of a unit's variance that differs between two responses. A correlation
# falls by about as much, so this tolerance is 0.3% of a boxcar's window.
TOLERANCE = 0.002
MARGIN_SECONDS = (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3)

Response = list[Tensor]
"""To one block: [tick, frame in the tick, unit] for each band."""


@dataclass(frozen=True)
class Findings:
    margin: int | None
    """Ticks from a block's ends past which no unit can tell where it is, if there are such."""
    delayed: NDArray[np.bool_]
    """Units that answer to a sound only when it is more than the lags' reach away."""
    resolution: NDArray[np.float64]
    """The relative step of each unit's number format, or 1 if the unit is all rounding."""
    signature: NDArray[np.float64]
    """Two statistics of each unit, [2, unit], to tell one function from another."""


class Baseline:
    """The model's plain response to one block, and the yardstick for differences from it."""

    def __init__(self, recorder: Recorder, block: Samples, other: Samples) -> None:
        self.recorder, self.block = recorder, block
        self.span = len(block) // recorder.tick
        self.plain, second = self.respond(np.stack([block, other]))
        edge, rate = recorder.uncovered, recorder.model.sample_rate
        if edge > self.span // 3:
            raise EarspanError(
                f"{recorder.model.name} gives no frames for {edge * recorder.tick / rate:.3g} s of "
                f"a {len(block) / rate:.3g} s block. If it cuts its input to one length, declare "
                "that with wrap(block=SECONDS); if it needs that much context, choose a longer "
                "block."
            )
        bands = recorder.bands
        self.resolution = by_unit(bands, list(map(_resolution, bands, self.plain)))
        # A position code swells the variance over time, but not the difference between two inputs.
        level, variance, kurtosis, early = by_unit(
            bands,
            [
                _describe(a[edge : self.span - edge], b[edge : self.span - edge])
                for a, b in zip(self.plain, second, strict=True)
            ],
        )
        self.rare = kurtosis > 25
        self.signature = np.nan_to_num([np.sqrt(variance), early], nan=0, posinf=0, neginf=0)
        rounding = (ROUNDING_STEPS * self.resolution) ** 2 * level
        varies = variance > rounding
        # A constant unit is judged by its size, so that rounding passes but a position does not.
        self.scale = np.where(varies, variance, np.where(level > 0, 1000 * rounding, np.inf))
        self.signature[:, ~varies] = 0

    def respond(self, blocks: Samples) -> list[Response]:
        bands = self.recorder.record(blocks, range(self.span))
        return [
            [band[row].unflatten(0, (self.span, -1)).clone() for band in bands]
            for row in range(len(blocks))
        ]

    def mismatch(self, one: Response, other: Response) -> NDArray[np.float64]:
        """[tick, unit]."""
        squares = [
            (a - b).square_().mean(1).nan_to_num_(0, 0) for a, b in zip(one, other, strict=True)
        ]
        return by_unit(self.recorder.bands, squares) / (2 * self.scale)

    def repeat(self, blocks: Samples, earlier: Response) -> tuple[Response, NDArray[np.float64]]:
        """The first block's response with the recorder as it is now, and each unit's mismatch."""
        try:
            again = self.respond(blocks)[0]
        except EarspanError:  # the model does not take that number format or memory layout
            return earlier, np.ones_like(self.scale)
        broken = [
            (a.isfinite() != b.isfinite()).flatten(0, 1).any(0)
            for a, b in zip(earlier, again, strict=True)
        ]
        return again, self.mismatch(earlier, again).mean(0) + by_unit(self.recorder.bands, broken)

    def first_differing(self, mismatch: NDArray[np.float64]) -> int | None:
        """The first layer whose mismatch by unit is too large, on average or in one unit."""
        # A unit that fired once or twice in the block has little variance to judge by.
        harm = np.where(self.rare, mismatch / 100, mismatch)
        for index, units in enumerate(self.recorder.columns.values()):
            if harm[units].mean() > TOLERANCE or harm[units].max() > 5 * TOLERANCE:
                return index
        return None


def probe(
    recorder: Recorder, pool: Pool, block: int, *, batch: int, bfloat16: bool, seed: int
) -> Findings:
    """Examine the model, and give `recorder` the fastest options that do not change it."""
    audio, other = _scrambled(pool, block, seed)
    baseline = Baseline(recorder, audio, other)
    if baseline.mismatch(baseline.plain, *baseline.respond(audio[None])).mean(0).max() > TOLERANCE:
        raise EarspanError(
            f"{recorder.model.name} is random from call to call: the same audio gave two "
            "responses, and the difference would count as context. Turn off dropout, noise and "
            "carried state. For a module inside a function call .eval(), or wrap the module itself."
        )
    if worthwhile(recorder.model):
        _speed_up(baseline, bfloat16=bfloat16 and has_bfloat16(recorder.device))

    span, ticks = baseline.span, pool.sample_rate / recorder.tick
    # Two prime shifts, so that no periodic position code repeats after both.
    primes = [n for n in range(2, span // 2 + 2) if all(n % k for k in range(2, math.isqrt(n) + 1))]
    shifts = primes[-1], primes[len(primes) * 5 // 6]
    second = min(math.ceil(LAG_SECONDS * ticks), span // 3)
    pieces = [range(start, start + second) for start in (span // 8, span - span // 8 - second)]
    inputs = np.stack([np.roll(audio, shift * recorder.tick) for shift in (0, *shifts, 0, 0)])
    for edited, piece in zip(inputs[3:], pieces, strict=True):
        place = slice(piece.start * recorder.tick, piece.stop * recorder.tick)
        edited[place] = other[place]

    alone, *changed = baseline.respond(inputs)
    recorder.batch = batch
    if batch > 1 and baseline.first_differing(baseline.repeat(inputs[:2], alone)[1]) is not None:
        recorder.batch = 1  # the model mixes the items of a batch, or fails on several
    moved = [
        baseline.mismatch(alone, [band.roll(-shift, 0) for band in response])
        for response, shift in zip(changed[:2], shifts, strict=True)
    ]
    margins = [max(math.ceil(seconds * ticks), recorder.uncovered) for seconds in MARGIN_SECONDS]
    return Findings(
        margin=_margin(baseline, moved, shifts, margins),
        delayed=_delayed([baseline.mismatch(alone, each) for each in changed[2:]], pieces),
        resolution=baseline.resolution,
        signature=baseline.signature,
    )


def _speed_up(baseline: Baseline, *, bfloat16: bool) -> None:
    """Take the faster kernels, and bfloat16 on the way to as many layers as it does not harm."""
    recorder = baseline.recorder
    names = list(recorder.layers)
    recorder.kernels = Kernels(recorder.device)
    again, change = baseline.repeat(baseline.block[None], baseline.plain)
    if any(np.median(change[units]) > TOLERANCE / 10 for units in recorder.columns.values()):
        recorder.kernels = None
        return
    # A unit that changes with the mere order of additions holds nothing but rounding.
    noise = (change > 5 * TOLERANCE) & ~baseline.rare
    baseline.scale[noise], baseline.resolution[noise] = np.inf, 1
    baseline.plain, recorder.reduced = again, names * bfloat16
    while recorder.reduced:
        _, change = baseline.repeat(baseline.block[None], baseline.plain)
        harmed = baseline.first_differing(change)
        if harmed is None:
            return
        suspects = [name for name in recorder.reduced if name in names[: harmed + 1]]
        recorder.reduced.remove(suspects[-1] if suspects else recorder.reduced[0])


def _scrambled(pool: Pool, block: int, seed: int) -> Samples:
    """Two blocks of short segments in random order."""
    crossfade = pool.sample_rate // 50
    length = min(pool.sample_rate // 4, pool.longest(1) - crossfade)
    count = math.ceil(block / length)
    centres = pool.draw(np.random.default_rng(seed), 2 * count, length + crossfade)
    segments = pool.read(centres, length + crossfade).reshape(2, count, -1)
    return join(segments, crossfade)[:, :block]


def _describe(one: Tensor, other: Tensor) -> Tensor:
    """[4, unit]: the mean square of one response, and from the difference between the two, the
    variance, the kurtosis, and the sum over the first half in units of its expected size."""
    difference = (one - other).flatten(0, 1).double() / math.sqrt(2)
    early = difference[: len(difference) // 2].sum(0) / math.sqrt(len(difference) / 2)
    variance = difference.square_().mean(0)
    kurtosis = difference.div_(variance).square_().mean(0)
    return torch.stack([one.flatten(0, 1).double().square().mean(0), variance, kurtosis, early])


def _resolution(band: Band, response: Tensor) -> Tensor:
    """From the values and not their type: a half-precision layer is often cast back to float."""
    steps = response.new_empty(len(band.columns), dtype=torch.float64)
    for units in band.layers.values():
        values = response[..., units].nan_to_num(0, 0, 0)
        formats = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
        narrowest = next(each for each in formats if values.to(each).to(values).equal(values))
        steps[units] = torch.finfo(narrowest).eps
    return steps


def _margin(
    baseline: Baseline,
    mismatches: list[NDArray[np.float64]],
    shifts: tuple[int, int],
    margins: list[int],
) -> int | None:
    """The least margin within which the same audio gives the same response at any place."""
    span = len(mismatches[0])
    to_end = np.minimum(np.arange(span), np.arange(span)[::-1])
    distances = [np.minimum(to_end, np.roll(to_end, -shift)) for shift in shifts]
    for margin in (each for each in margins if each < span / 5):
        kept = [distance >= margin for distance in distances]
        mean = np.sum(list(map(np.matmul, kept, mismatches)), axis=0) / np.sum(kept)
        if baseline.first_differing(mean) is None:
            return margin
    return None


def _delayed(mismatches: list[NDArray[np.float64]], pieces: list[range]) -> NDArray[np.bool_]:
    """Units that hardly change while a piece of the audio does, but do at another time."""
    during, most = [], []
    for mismatch, piece in zip(mismatches, pieces, strict=True):
        totals = np.cumsum(np.pad(mismatch, [(1, 0), (0, 0)]), axis=0)
        means = (totals[len(piece) :] - totals[: -len(piece)]) / len(piece)
        during.append(means[piece.start])
        most.append(means.max(0))
    return (np.max(most, axis=0) > 0.05) & (np.max(during, axis=0) < 0.01 * np.max(most, axis=0))
