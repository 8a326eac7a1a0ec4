"""Whether a model hears its whole input, and whether it knows its place in it."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from earspan.analyses.streaming.cutting import by_layer
from earspan.analyses.windows.responses import Recorder
from earspan.errors import EarspanError
from earspan.inputs.audio.pool import Pool
from earspan.inputs.audio.recordings import Samples

SECONDS, PIECE_SECONDS = 16, 1
GAINS = (10, 0.01)
ROUNDING, PLACELESS = 1e-4, 0.02  # relative changes


class Findings(NamedTuple):
    far: dict[str, float]
    """By layer, how much sound far ahead changes the response. 0 if rounding would explain it."""
    far_seconds: float
    placed: bool
    """Whether some layer's response depends on where in the input a sound lies."""


def probe(recorder: Recorder, pool: Pool, rng: np.random.Generator) -> Findings:
    rate, tick, block = pool.sample_rate, recorder.tick, recorder.model.block
    length = round(block * rate) if block else SECONDS * rate // tick * tick
    quarter, piece = length // tick // 4, PIECE_SECONDS * rate
    speech = np.resize(pool.read(pool.draw(rng, length // piece + 1, piece), piece), length)

    def respond(samples: Samples, first: int) -> dict[str, Tensor]:
        layers = by_layer(recorder, recorder.record(samples[None], range(first, first + quarter)))
        if broken := [name for name, each in layers.items() if not each.isfinite().all()]:
            raise EarspanError(f"Layer '{broken[0]}' gives NaN or infinite values. Leave it out.")
        return {name: each[0].double() for name, each in layers.items()}

    def changes(samples: Samples, first: int, plain: dict[str, Tensor]) -> np.ndarray:
        return np.array([_change(x, plain[name]) for name, x in respond(samples, first).items()])

    start, end = respond(speech, 0), quarter * tick
    others = [np.concatenate([speech[:-end], gain * speech[:end]]) for gain in GAINS]
    noise, *moved = (changes(each, 0, start) for each in [speech, *others])
    far = np.max(moved, 0)
    far[far <= np.maximum(2 * noise, ROUNDING)] = 0

    # Moving the sound also changes the input's ends, which a long memory feels without any
    # position. So the control exchanges the ends and leaves the middle where it was.
    first, placed = 3 * quarter // 2, False
    middle = respond(speech, first)
    for ticks in (1, max(quarter // 4, 1)):
        size = ticks * tick
        exchanged = np.concatenate([speech[-size:], speech[size:-size], speech[:size]])
        shifted = changes(np.roll(speech, size), first + ticks, middle)
        placed |= (shifted > np.maximum(4 * changes(exchanged, first, middle), PLACELESS)).any()
    far_seconds = (length - 2 * end) / rate
    return Findings(dict(zip(start, far.tolist(), strict=True)), far_seconds, bool(placed))


def _change(changed: Tensor, plain: Tensor) -> float:
    spread = (plain - plain.mean(0)).square().sum() + 1e-6 * plain.square().sum()
    return float(((changed - plain).square().sum() / spread.clamp(min=1e-300)).sqrt())
