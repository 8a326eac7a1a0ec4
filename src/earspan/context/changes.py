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

from earspan.audio.pool import Places, Pool
from earspan.audio.recordings import Samples
from earspan.context.cutting import Cutter, by_layer
from earspan.context.result import SIDES
from earspan.intervals import Estimate, ratio

REACH = 0.35  # of an excerpt, on either side of its middle
ROUND = 8  # excerpts


class Changes:
    """All excerpts are cut at one place, so that a position code cancels from their variance."""

    def __init__(self, cutter: Cutter, pool: Pool, centres: Places, ticks: int) -> None:
        self.cutter, self.pool, self.centres, self.ticks = cutter, pool, centres, ticks
        self.middle, self.reach = ticks // 2, int(REACH * ticks)
        self.output = [*cutter.recorder.layers][-1]
        self._variances: dict[str, float] = {}
        self._uncut: list[Tensor] = []
        """The output at the middle, by round."""

    def curves(self, report: Callable[[float, float], None]) -> pd.DataFrame:
        """A row for each layer, side and amount of context."""
        recorder, middle, reach = self.cutter.recorder, self.middle, self.reach
        cut, length = self.cutter.stamp(middle), self.ticks * recorder.tick
        parts = {"future": (0, cut + 1), "past": (cut, length)}
        kept = {
            "future": range(middle - reach, middle + 1),
            "past": range(middle, middle + reach + 1),
        }
        squares: dict[tuple[str, str], list[Tensor]] = defaultdict(list)
        spreads: dict[str, float] = defaultdict(float)
        for done, audio in enumerate(self._rounds(), 1):
            uncut = self._respond(audio, 0, length, range(middle - reach, middle + reach + 1))
            for name, response in uncut.items():
                spreads[name] += float(response.var(0).sum(1).mean()) * len(audio)
            for side in SIDES:
                for name, response in self._respond(audio, *parts[side], kept[side]).items():
                    frames = response.shape[1]
                    plain = (
                        uncut[name][:, :frames] if side == "future" else uncut[name][:, -frames:]
                    )
                    squares[name, side].append(response.sub_(plain).square_().sum(2).cpu())
                    if (name, side) == (self.output, "past"):
                        self._uncut.append(plain[:, 0].clone())
            report(min(done * ROUND, len(self.centres)), len(self.centres))
        self._variances = {name: total / len(self.centres) for name, total in spreads.items()}

        rows = []
        for name in recorder.layers:
            band = next(band for band in recorder.bands if name in band.layers)
            for side, sign in zip(SIDES, (-1, 1), strict=True):
                indices = range(kept[side].start * band.frames, kept[side].stop * band.frames)
                seconds = sign * (recorder.stamps(band, indices) - cut / self.pool.rate)
                context = (1000 * seconds).round(6) + 0.0
                each = torch.cat(squares[name, side]).numpy().T
                order = [index for index in context.argsort() if context[index] >= 0]
                rows += [(name, side, context[i], *self._change(each[i], name)) for i in order]
        return pd.DataFrame(rows, columns=["layer", "side", "context_ms", "change", "low", "high"])

    def together(self, look_ahead_ms: float, history_ms: float) -> Estimate:
        """The change in the output when both sides are cut."""
        cut, kept = self.cutter.stamp(self.middle), range(self.middle, self.middle + 1)
        ahead, back = (round(ms * self.pool.rate / 1000) for ms in (look_ahead_ms, history_ms))
        squares = [
            (self._respond(audio, cut - back, cut + ahead + 1, kept)[self.output][:, 0] - uncut)
            .square()
            .sum(1)
            for audio, uncut in zip(self._rounds(), self._uncut, strict=True)
        ]
        return self._change(torch.cat(squares).cpu().numpy(), self.output)

    def _rounds(self) -> Iterator[Samples]:
        for centres in np.array_split(self.centres, -(-len(self.centres) // ROUND)):
            yield self.pool.read(centres, self.ticks * self.cutter.recorder.tick)

    def _respond(self, audio: Samples, start: int, stop: int, kept: range) -> dict[str, Tensor]:
        return by_layer(self.cutter.recorder, self.cutter.respond(audio, start, stop, kept))

    def _change(self, squares: NDArray[np.floating], layer: str) -> Estimate:
        """The root-mean-square change over the layer's own deviation. NaN if it is constant."""
        variances = np.full(len(squares), self._variances[layer] or np.nan)
        return Estimate(*np.sqrt(ratio(squares, variances).clipped()).tolist())
