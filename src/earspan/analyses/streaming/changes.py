"""How far each layer's response moves when the sound before or after a moment is cut away.

One cut tests every amount of context at once: each frame before it has that much look-ahead.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.analyses.streaming.cutting import Cutter, by_layer
from earspan.analyses.streaming.result import SIDES
from earspan.inputs.audio.pool import Places, Pool
from earspan.inputs.audio.recordings import Samples
from earspan.stats.ratios import Estimate, ratio

REACH, SPREAD = 0.35, 0.08  # of an excerpt: on either side of the cut, and of its middle
ROUND = 3  # excerpts
GOLDEN = (5**0.5 - 1) / 2


class Changes:
    """The excerpts of a round are cut at one place, so a position code cancels from their variance.

    Rounds are cut at different places, since a model that works in chunks needs more at some.
    """

    def __init__(self, cutter: Cutter, pool: Pool, centres: Places, ticks: int) -> None:
        self.cutter, self.pool, self.centres, self.ticks = cutter, pool, centres, ticks
        self.reach = int(REACH * ticks)
        self.output = [*cutter.recorder.layers][-1]
        self._variances: dict[str, float] = {}
        self._uncut: list[Tensor] = []
        """The output at the cut, by round."""

    def curves(self, report: Callable[[float, float], None]) -> pd.DataFrame:
        """A row for each layer, side and amount of context."""
        recorder, reach = self.cutter.recorder, self.reach
        length = self.ticks * recorder.tick
        squares: dict[tuple[str, str], list[Tensor]] = defaultdict(list)
        spreads: dict[str, float] = defaultdict(float)
        for done, (audio, at) in enumerate(self._rounds(), 1):
            cut = self.cutter.stamp(at)
            uncut = self._respond(audio, 0, length, range(at - reach, at + reach + 1))
            before = self._respond(audio, 0, cut + 1, range(at - reach, at + 1))
            after = self._respond(audio, cut, length, range(at, at + reach + 1))
            for name, plain in uncut.items():
                spreads[name] += float(plain.var(0).sum(1).mean()) * len(audio)
                frames = before[name].shape[1]
                squares[name, "future"].append((before[name] - plain[:, :frames]).square().sum(2))
                squares[name, "past"].append((after[name] - plain[:, -frames:]).square().sum(2))
            self._uncut.append(uncut[self.output][:, -after[self.output].shape[1]].clone())
            report(done, len(self.centres) // ROUND)
        self._variances = {name: total / len(self.centres) for name, total in spreads.items()}

        rows = []
        for name in recorder.layers:
            band = recorder.band_of(name)
            for side, sign, first in zip(SIDES, (-1, 1), (-reach, 0), strict=True):
                indices = range(first * band.frames, (first + reach + 1) * band.frames)
                seconds = (
                    recorder.stamps(band, indices) - self.cutter.stamp(0) / self.pool.sample_rate
                )
                context = (1000 * sign * seconds).round(6) + 0.0
                each = torch.cat(squares[name, side]).cpu().numpy().T
                order = [index for index in context.argsort() if context[index] >= 0]
                rows += [(name, side, context[i], *self._change(each[i], name)) for i in order]
        return pd.DataFrame(rows, columns=["layer", "side", "context_ms", "change", "low", "high"])

    def together(self, look_ahead_ms: float, history_ms: float) -> Estimate:
        """The change in the output when both sides are cut."""
        ahead, back = (
            round(ms * self.pool.sample_rate / 1000) for ms in (look_ahead_ms, history_ms)
        )
        squares = []
        for (audio, at), uncut in zip(self._rounds(), self._uncut, strict=True):
            cut = self.cutter.stamp(at)
            layers = self._respond(audio, cut - back, cut + ahead + 1, range(at, at + 1))
            squares.append((layers[self.output][:, 0] - uncut).square().sum(1))
        return self._change(torch.cat(squares).cpu().numpy(), self.output)

    def _rounds(self) -> Iterator[tuple[Samples, int]]:
        """Each one's audio, and the tick at which it is cut."""
        for index, centres in enumerate(np.array_split(self.centres, len(self.centres) // ROUND)):
            at = round(self.ticks * (0.5 + SPREAD * (2 * (index * GOLDEN % 1) - 1)))
            yield self.pool.read(centres, self.ticks * self.cutter.recorder.tick), at

    def _respond(self, audio: Samples, start: int, stop: int, kept: range) -> dict[str, Tensor]:
        return by_layer(self.cutter.recorder, self.cutter.respond(audio, start, stop, kept))

    def _change(self, squares: NDArray[np.floating], layer: str) -> Estimate:
        """The root-mean-square change over the layer's own deviation. NaN if it is constant."""
        variances = np.full(len(squares), self._variances[layer] or np.nan)
        return Estimate(*np.sqrt(ratio(squares, variances).clipped()).tolist())
