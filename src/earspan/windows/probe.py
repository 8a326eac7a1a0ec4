"""What a few blocks show about a model before the measurement starts."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.audio.pool import Pool
from earspan.audio.recordings import Samples
from earspan.audio.splicing import join
from earspan.errors import EarspanError
from earspan.windows.moments import ROUNDING_STEPS
from earspan.windows.responses import LAG_SECONDS, Band, Recorder, by_unit

# Mismatch is the share of a unit's variance that differs between two responses. A correlation
# falls by about as much, so this tolerance is 0.3% of a boxcar's window.
TOLERANCE = 0.002
MARGIN_SECONDS = (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3)


@dataclass(frozen=True)
class Findings:
    margin: int | None
    """Ticks from a block's ends past which no unit can tell where it is, if there are such."""
    delayed: NDArray[np.bool_]
    """Units that answer to a sound only when it is more than the lags' reach away."""
    resolution: NDArray[np.float64]
    """The relative step of each unit's number format."""
    signature: NDArray[np.float64]
    """Each unit's mean and deviation, [2, unit], to tell one function from another."""


def probe(
    recorder: Recorder, pool: Pool, block: int, *, batch: int, bfloat16: bool, seed: int
) -> Findings:
    """Examine the model, and give `recorder` a batch size and format that do not change it."""
    span, rate = block // recorder.tick, pool.rate
    # A prime shift, so that no periodic position code repeats after it.
    shift = max(n for n in range(2, span // 2 + 2) if all(n % k for k in range(2, n)))
    second = min(math.ceil(LAG_SECONDS * rate / recorder.tick), span // 3)
    pieces = [range(start, start + second) for start in (span // 8, span - span // 8 - second)]
    audio, other = _scrambled(pool, block, seed)
    inputs = np.stack([audio, np.roll(audio, shift * recorder.tick), audio, audio])
    for edited, piece in zip(inputs[2:], pieces, strict=True):
        place = slice(piece.start * recorder.tick, piece.stop * recorder.tick)
        edited[place] = other[place]

    def respond(blocks: Samples) -> list[Tensor]:
        return [response.clone() for response in recorder.record(blocks, range(span))]

    bands = recorder.bands
    exact = respond(inputs[:1])
    if recorder.uncovered > span // 3:
        raise EarspanError(
            f"{recorder.model.name} gives no frames for "
            f"{recorder.uncovered * recorder.tick / rate:.3g} s of a {block / rate:.3g} s block. "
            "If it cuts its input to one length, declare that with wrap(block=SECONDS); if it "
            "needs that much context, choose a longer block."
        )
    resolution = by_unit(bands, [_resolution(*each) for each in zip(bands, exact, strict=True)])
    inner = range(recorder.uncovered, span - recorder.uncovered)
    parts = [
        x[0, inner.start * b.frames : inner.stop * b.frames]
        for b, x in zip(bands, exact, strict=True)
    ]
    mean = by_unit(bands, [part.double().mean(0) for part in parts])
    variance = by_unit(bands, [part.double().var(0) for part in parts])
    # Against this, a change in a constant unit counts for nothing.
    scale = np.where(variance > (ROUNDING_STEPS * resolution * mean) ** 2, variance, np.inf)

    def mismatch(ones: list[Tensor], others: list[Tensor], row: int = 0) -> NDArray[np.float64]:
        """[tick, unit], between the first block of `ones` and a block of `others`."""
        squares = [
            (one[0] - other[row]).double().square().view(span, band.frames, -1).mean(1)
            for band, one, other in zip(bands, ones, others, strict=True)
        ]
        return np.nan_to_num(by_unit(bands, squares), nan=0, posinf=0) / 2 / scale

    if mismatch(exact, respond(inputs[:1])).mean(0).max() > TOLERANCE:
        raise EarspanError(
            f"{recorder.model.name} is random from call to call: the same audio gave two "
            "responses, and the difference would count as context. Turn off dropout, noise and "
            "carried state. For a module inside a function call .eval(), or wrap the module itself."
        )
    alone = exact
    if bfloat16:
        recorder.bfloat16 = True
        try:
            rounded = respond(inputs[:1])
            recorder.bfloat16 = _harmless(recorder, exact, rounded, mismatch(exact, rounded))
        except EarspanError:  # some operation in the model does not take that format
            recorder.bfloat16 = False
        alone = rounded if recorder.bfloat16 else exact

    recorder.batch = batch
    together = respond(inputs)
    if mismatch(alone, together).mean(0).max() > TOLERANCE:
        recorder.batch = 1  # the model mixes the items of a batch
        together = respond(inputs)

    back = [x[1:2].roll(-shift * b.frames, 1) for b, x in zip(bands, together, strict=True)]
    # A large position code swells the variance over time, but not this difference.
    scale = scale * mismatch(together, together, row=1).mean(0).clip(1e-12, 1)
    margins = [max(math.ceil(s * rate / recorder.tick), inner.start) for s in MARGIN_SECONDS]
    return Findings(
        margin=_margin(mismatch(together, back), shift, margins),
        delayed=_delayed([mismatch(together, together, row) for row in (2, 3)], pieces),
        resolution=resolution,
        signature=np.nan_to_num([mean, np.sqrt(variance)], nan=0, posinf=0, neginf=0),
    )


def _scrambled(pool: Pool, block: int, seed: int) -> Samples:
    """Two blocks of short segments in random order."""
    crossfade = pool.rate // 50
    length = min(pool.rate // 4, pool.longest(1) - crossfade)
    count = math.ceil(block / length)
    centres = pool.draw(np.random.default_rng(seed), 2 * count, length + crossfade)
    segments = pool.read(centres, length + crossfade).reshape(2, count, -1)
    return join(segments, crossfade)[:, :block]


def _resolution(band: Band, response: Tensor) -> Tensor:
    """From the values and not their type: a half-precision layer is often cast back to float."""
    steps = response.new_empty(len(band.columns), dtype=torch.float64)
    for units in band.layers.values():
        values = response[0, :, units].nan_to_num(0, 0, 0)
        formats = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
        narrowest = next(each for each in formats if values.to(each).to(values).equal(values))
        steps[units] = torch.finfo(narrowest).eps
    return steps


def _harmless(
    recorder: Recorder, exact: list[Tensor], rounded: list[Tensor], mismatch: NDArray[np.float64]
) -> bool:
    """Whether rounding spares each layer on average, and swamps no unit."""
    if any(not a.isfinite().equal(b.isfinite()) for a, b in zip(exact, rounded, strict=True)):
        return False
    edges = np.cumsum([layer.units for layer in recorder.layers.values()])[:-1]
    layers = np.split(mismatch.mean(0), edges)
    return all(units.mean() < TOLERANCE and units.max() < 5 * TOLERANCE for units in layers)


def _margin(mismatch: NDArray[np.float64], shift: int, margins: list[int]) -> int | None:
    """The least margin within which the same audio gives the same response at two places."""
    span = len(mismatch)
    places = np.stack([np.arange(span), (np.arange(span) + shift) % span])
    distance = np.minimum(places, span - 1 - places).min(0)
    for margin in margins:
        if margin < span / 5 and mismatch[distance >= margin].mean(0).max() < TOLERANCE:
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
