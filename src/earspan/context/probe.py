"""Whether a model hears its whole input, and whether it knows its place in it."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from earspan.audio.pool import Pool
from earspan.context.cutting import by_layer
from earspan.errors import EarspanError
from earspan.windows.responses import Recorder

SECONDS, PERIOD_SECONDS = 16, 0.5
LOUDER = 10
ROUNDING, PLACELESS = 1e-4, 0.01  # relative changes


class Findings(NamedTuple):
    far: dict[str, float]
    """By layer, how much sound far ahead changes the response. 0 if rounding would explain it."""
    far_seconds: float
    placed: bool
    """Whether some layer's response depends on where in the input a sound lies."""


def probe(recorder: Recorder, pool: Pool, rng: np.random.Generator) -> Findings:
    rate, tick = pool.rate, recorder.tick
    length = round((recorder.model.block or SECONDS) * rate)
    quarter, period = length // tick // 4, max(round(PERIOD_SECONDS * rate / tick), 1)
    period = min(period, max(quarter // 2, 1))
    count = length // (period * tick) + 1
    pieces = pool.read(pool.draw(rng, count, period * tick), period * tick)
    speech, periodic = (
        np.resize(each, length) for each in (pieces, pieces[pieces.std(1).argmax()])
    )
    changed = np.concatenate([speech[: -quarter * tick], LOUDER * speech[: quarter * tick]])

    def respond(samples: np.ndarray, kept: range) -> dict[str, Tensor]:
        layers = by_layer(recorder, recorder.record(samples[None], kept))
        if broken := [name for name, each in layers.items() if not each.isfinite().all()]:
            raise EarspanError(f"Layer '{broken[0]}' gives NaN or infinite values. Leave it out.")
        return {name: each[0].double() for name, each in layers.items()}

    plain, again, moved = (respond(each, range(quarter)) for each in (speech, speech, changed))
    far = {}
    for name, response in plain.items():
        noise, change = (_change(each[name], response) for each in (again, moved))
        far[name] = change if change > max(ROUNDING, 2 * noise) else 0.0

    # Far from both ends, a model without positions answers every period alike.
    periods = max(2 * quarter // period, 2)
    middle = respond(periodic, range(quarter, quarter + periods * period))
    cycles = [each.unflatten(0, (periods, -1)) for each in middle.values()]
    placed = any(_change(each[-1], each[0]) > PLACELESS for each in cycles)
    return Findings(far, (length - 2 * quarter * tick) / rate, placed)


def _change(changed: Tensor, plain: Tensor) -> float:
    spread = (plain - plain.mean(0)).square().sum() + 1e-6 * plain.square().sum()
    return float(((changed - plain).square().sum() / spread.clamp(min=1e-300)).sqrt())
