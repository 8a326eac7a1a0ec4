"""A model's responses to audio of which it may hear only a part."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from earspan.analyses.windows.responses import Recorder
from earspan.inputs.audio.recordings import Samples

SHORTEST_SECONDS = 0.5  # many models fail on less, so silence follows a shorter part


@dataclass(frozen=True)
class Cutter:
    recorder: Recorder
    drops: bool
    """Whether the past is removed. If not it is silenced, and every position stays as it was."""

    def respond(self, audio: Samples, start: int, stop: int, kept: range) -> list[Tensor]:
        """The responses over the ticks `kept`, to samples `start` to `stop` of [rows, samples].

        The input begins a whole number of ticks into `audio`, so the frame grid does not move.
        It goes on past the cuts, in silence, only as far as the model needs to give those frames.
        """
        recorder, model = self.recorder, self.recorder.model
        tick, spare = recorder.tick, recorder.uncovered
        start, stop = np.clip([start, stop], 0, audio.shape[1]).tolist()
        first = max(min(start // tick, kept.start - spare), 0) if self.drops else 0
        end = min(max(math.ceil(stop / tick), kept.stop + spare) * tick, audio.shape[1])
        length = max(
            end - first * tick, math.ceil(SHORTEST_SECONDS * model.sample_rate / tick) * tick
        )
        if model.block:
            length = round(model.block * model.sample_rate)
        heard = np.zeros((len(audio), length), np.float32)
        heard[:, start - first * tick : stop - first * tick] = audio[:, start:stop]
        return recorder.record(heard, range(kept.start - first, kept.stop - first))

    def stamp(self, tick: int) -> int:
        """The sample at which the last layer's first frame in this tick is stamped."""
        recorder = self.recorder
        band = recorder.band_of([*recorder.layers][-1])
        return round(recorder.stamps(band, [tick * band.frames])[0] * recorder.model.sample_rate)


def by_layer(recorder: Recorder, responses: list[Tensor]) -> dict[str, Tensor]:
    """Copies [row, frame, unit], in the order in which the layers run."""
    found = {
        name: response[..., units]
        for band, response in zip(recorder.bands, responses, strict=True)
        for name, units in band.layers.items()
    }
    return {name: found[name].clone() for name in recorder.layers}
