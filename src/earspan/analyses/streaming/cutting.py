"""A model's responses to audio of which it may hear only a part."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from earspan.inputs.audio.recordings import Samples
from earspan.runtime.runner import Runner

SHORTEST_SECONDS = 0.5  # many models fail on less, so silence follows a shorter part


class Cut(NamedTuple):
    """One piece of audio, of which the model hears the samples from `start` to `stop`."""

    audio: Samples
    start: int
    stop: int
    kept: range
    """The ticks of `audio` whose responses are wanted."""


@dataclass(frozen=True)
class Cutter:
    runner: Runner
    uncovered: int
    """Ticks at either end of an input for which the model gives no frames."""
    drops: bool
    """Whether the past is removed. If not it is silenced, and every position stays as it was."""

    def respond(self, cuts: Sequence[Cut]) -> list[dict[str, Tensor]]:
        """For each cut, each layer's response [frame, unit]. Inputs of one length run together."""
        framing, model = self.runner.framing, self.runner.model
        inputs = [self._input(cut) for cut in cuts]
        by_length = defaultdict(list)
        for index, (samples, _) in enumerate(inputs):
            by_length[len(samples)].append(index)

        found = {}
        for length, indices in by_length.items():
            size = self.runner.batch(length / model.sample_rate)
            for batch in (indices[i : i + size] for i in range(0, len(indices), size)):
                rows, wanted = zip(*(inputs[index] for index in batch), strict=True)
                ticks = range(min(w.start for w in wanted), max(w.stop for w in wanted))
                layers = framing.by_layer(self.runner.respond(np.stack(rows), ticks).bands)
                for row, (index, kept) in enumerate(zip(batch, wanted, strict=True)):
                    own = slice(kept.start - ticks.start, kept.stop - ticks.start)
                    found[index] = {
                        name: each[row].unflatten(0, (len(ticks), -1))[own].flatten(0, 1).clone()
                        for name, each in layers.items()
                    }
        return [found[index] for index in range(len(cuts))]

    def stamp(self, tick: int) -> int:
        """The sample at which the last layer's first frame in this tick is stamped."""
        framing = self.runner.framing
        band = framing.band_of([*framing.layers][-1])
        return round(band.stamps([tick * band.frames])[0] * self.runner.model.sample_rate)

    def _input(self, cut: Cut) -> tuple[Samples, range]:
        """What the model hears, and the ticks of that whose responses are wanted.

        The input begins a whole number of ticks into the audio, so the frame grid does not move.
        It goes on past the cuts, in silence, only as far as the model needs to give those frames.
        """
        audio, kept, model, tick = cut.audio, cut.kept, self.runner.model, self.runner.framing.tick
        start, stop = np.clip([cut.start, cut.stop], 0, len(audio)).tolist()
        dropped = max(min(start // tick, kept.start - self.uncovered), 0) if self.drops else 0
        begin = dropped * tick
        end = min(max(math.ceil(stop / tick), kept.stop + self.uncovered) * tick, len(audio))
        shortest = math.ceil(SHORTEST_SECONDS * model.sample_rate / tick) * tick
        length = (
            round(model.block * model.sample_rate) if model.block else max(end - begin, shortest)
        )
        heard = np.zeros(length, np.float32)
        heard[start - begin : stop - begin] = audio[start:stop]
        return heard, range(kept.start - dropped, kept.stop - dropped)
