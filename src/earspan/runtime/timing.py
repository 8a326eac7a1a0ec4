"""The parts of the probe that move and replace sound, to see what in time a response rests on."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from earspan.errors import EarspanError
from earspan.inputs.audio.recordings import Samples
from earspan.runtime.baseline import Array, Baseline
from earspan.runtime.runner import Runner

MARGIN_SECONDS = (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3)
DELAY_SECONDS = 1.0  # a response that comes later than this is delayed
GAINS = (10, 0.01)  # louder and quieter, since a maximum or a norm can ignore either
ROUNDING, NO_POSITION = 1e-4, 0.02  # changes, relative to a layer's deviation


@dataclass(frozen=True)
class Locality:
    """Whether each unit responds to the sound near it, wherever in the input that is."""

    margin: int | None
    """Ticks from an input's ends past which no unit can tell where it is, if there are such."""
    delayed: NDArray[np.bool_]
    """Units that answer to a sound only when it is over `DELAY_SECONDS` away."""


@dataclass(frozen=True)
class Position:
    """Why a model is not local: it knows its place in the input, or it hears all of it."""

    known: bool
    """Whether some layer's response depends on where in the input a sound lies."""
    far_change: dict[str, float]
    """By layer, how much sound far ahead changes the response. 0 if rounding would explain it."""
    far_seconds: float
    """How far ahead that sound is, at least."""


def locality_of(runner: Runner, baseline: Baseline) -> Locality:
    ticks_per_second = runner.model.sample_rate / runner.framing.tick
    return Locality(
        _margin(runner, baseline, ticks_per_second), _delayed(runner, baseline, ticks_per_second)
    )


def _margin(runner: Runner, baseline: Baseline, ticks_per_second: float) -> int | None:
    """The least margin within which the same audio gives the same response at any place."""
    ticks = baseline.ticks
    to_end = np.minimum(np.arange(ticks), np.arange(ticks)[::-1])
    tried = (max(math.ceil(each * ticks_per_second), baseline.uncovered) for each in MARGIN_SECONDS)
    margins = np.array([each for each in tried if each < ticks / 5], int)
    sums, counts = [], []
    for shift in _two_primes(ticks // 2 + 1):  # no periodic position code repeats after both
        moved = np.roll(baseline.blocks[:1], shift * runner.framing.tick, axis=1)
        (response,) = baseline.respond(runner, moved)
        inside = np.minimum(to_end, np.roll(to_end, -shift)) >= margins[:, None]  # [margin, tick]
        moved_back = (band.roll(-shift, 0) for band in response)
        sums.append(baseline.mismatch(moved_back, partial(_sums_over, inside)))
        counts.append(inside.sum(1, keepdims=True))

    for margin, mismatch in zip(margins.tolist(), np.add(*sums) / np.add(*counts), strict=True):
        if baseline.first_differing(mismatch) is None:
            return int(margin)
    return None


def _sums_over(chosen: NDArray[np.bool_], squares: Tensor) -> Tensor:
    return torch.from_numpy(chosen).double() @ squares.double()


def _two_primes(most: int) -> tuple[int, int]:
    primes = [n for n in range(2, most + 1) if all(n % k for k in range(2, math.isqrt(n) + 1))]
    return primes[-1], primes[len(primes) * 5 // 6]


def _delayed(runner: Runner, baseline: Baseline, ticks_per_second: float) -> NDArray[np.bool_]:
    """Units that hardly change while a piece of the sound does, but do at another time."""
    ticks, tick = baseline.ticks, runner.framing.tick
    length = min(math.ceil(DELAY_SECONDS * ticks_per_second), ticks // 3)
    found = []
    for start in (ticks // 8, ticks - ticks // 8 - length):
        piece = slice(start * tick, (start + length) * tick)
        edited = baseline.blocks[:1].copy()
        edited[0, piece] = baseline.blocks[1, piece]
        (response,) = baseline.respond(runner, edited)
        found.append(baseline.mismatch(response, partial(_during_and_at_most, start, length)))
    during, at_most = np.max(found, axis=0)
    return (at_most > 0.05) & (during < 0.01 * at_most)


def _during_and_at_most(start: int, length: int, squares: Tensor) -> Tensor:
    """The mean over the `length` ticks from `start`, and the greatest over any such stretch."""
    totals = functional.pad(squares, (0, 0, 1, 0)).cumsum(0, dtype=torch.float64)
    running_mean = (totals[length:] - totals[:-length]) / length
    return torch.stack([running_mean[start], running_mean.amax(0)])


def position_of(runner: Runner, baseline: Baseline) -> Position:
    sound, tick, quarter = baseline.blocks[0], runner.framing.tick, baseline.ticks // 4

    def respond(samples: Samples, first: int) -> dict[str, Tensor]:
        """Each layer's response [frame, unit] over a quarter of the block from the tick `first`."""
        bands = runner.respond(samples[None], range(first, first + quarter)).bands
        layers = runner.framing.by_layer(bands)
        if broken := [name for name, each in layers.items() if not each.isfinite().all()]:
            raise EarspanError(f"Layer '{broken[0]}' gives NaN or infinite values. Leave it out.")
        return {name: each[0].cpu().double().clone() for name, each in layers.items()}

    def changes(samples: Samples, first: int, plain: dict[str, Tensor]) -> Array:
        changed = respond(samples, first)
        return np.array([_relative_change(changed[name], plain[name]) for name in plain])

    # The last quarter is replaced, and the first is watched.
    start, replaced = respond(sound, 0), quarter * tick
    endings = [np.concatenate([sound[:-replaced], gain * sound[:replaced]]) for gain in GAINS]
    far = np.max([changes(each, 0, start) for each in endings], axis=0)
    far[far <= np.maximum(2 * changes(sound, 0, start), ROUNDING)] = 0

    # Moving the sound also changes the input's ends, which a long memory feels without any
    # position. So the control exchanges the ends and leaves the middle where it was.
    first, known = 3 * quarter // 2, False
    middle = respond(sound, first)
    for ticks in (1, max(quarter // 4, 1)):
        size = ticks * tick
        moved = changes(np.roll(sound, size), first + ticks, middle)
        exchanged = np.concatenate([sound[-size:], sound[size:-size], sound[:size]])
        control = changes(exchanged, first, middle)
        known |= bool((moved > np.maximum(4 * control, NO_POSITION)).any())
    far_seconds = (len(sound) - 2 * replaced) / runner.model.sample_rate
    return Position(known, dict(zip(start, far.tolist(), strict=True)), far_seconds)


def _relative_change(changed: Tensor, plain: Tensor) -> float:
    """The root-mean-square change over the layer's deviation, or over its size if it is flat."""
    spread = (plain - plain.mean(0)).square().sum() + 1e-6 * plain.square().sum()
    return float(((changed - plain).square().sum() / spread.clamp(min=1e-300)).sqrt())
