"""How far each layer's response moves when the sound before or after a moment is cut away.

One cut tests every look-ahead at once, since each frame before it has another.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.analyses.streaming.cutting import Cut, Cutter
from earspan.analyses.streaming.result import SIDES
from earspan.inputs.audio.pool import Places, Pool
from earspan.inputs.audio.recordings import Samples
from earspan.stats.ratios import Estimate, ratio

TESTED = 0.35  # of an excerpt, on either side of the cut
TOGETHER = 3  # excerpts that are cut at one place
GOLDEN = (5**0.5 - 1) / 2


class Excerpts(NamedTuple):
    """A few that are cut at one place, so that a position code cancels from their variance."""

    audio: Samples
    at: int
    """The tick of the cut. It moves, since a model that works in chunks needs more at some."""


def cut_places(ticks: int, uncovered: int, excerpts: int, period: int | None) -> list[int]:
    """The tick of each cut in an excerpt of `ticks`, for `TOGETHER` excerpts each.

    Every phase of a `period` is cut equally often, which may take more excerpts than were asked.
    """
    first, count = int(TESTED * ticks) + uncovered, excerpts // TOGETHER
    room = ticks - 2 * first
    if period:
        start = first + max(room - period, 0) // 2
        return [start + index % period for index in range(math.ceil(count / period) * period)]
    # Multiples of the golden ratio spread evenly over any period.
    return [first + int(room * (index * GOLDEN % 1)) for index in range(count)]


class Changes:
    def __init__(
        self, cutter: Cutter, pool: Pool, centres: Places, ticks: int, places: list[int]
    ) -> None:
        """`centres` are those of the excerpts, each `ticks` long. Cuts fall at `places`."""
        self.places = places
        self.cutter, self.pool, self.centres, self.ticks = cutter, pool, centres, ticks
        self.framing = cutter.runner.framing
        self.tested = int(TESTED * ticks)
        whole = max(ticks, max(places) + self.tested + cutter.uncovered + 1)
        self._length = whole * self.framing.tick
        """An excerpt goes on from its own start, if it has no room for a whole period of cuts."""
        self.output = [*self.framing.layers][-1]
        self._variances: dict[str, float] = defaultdict(float)
        self._uncut: list[Tensor] = []
        """The output [excerpt, unit] at the cut, for each set of excerpts."""

    def curves(self, report: Callable[[float, float], None]) -> pd.DataFrame:
        """A row for each layer, side, and look-ahead or history."""
        length, tested, stamp = self._length, self.tested, self.cutter.stamp
        squares: dict[tuple[str, str], list[Tensor]] = defaultdict(list)
        for sets in self._batches():
            uncut = self._respond(sets, lambda at: (0, length, range(at - tested, at + tested + 1)))
            before = self._respond(sets, lambda at: (0, stamp(at) + 1, range(at - tested, at + 1)))
            after = self._respond(sets, lambda at: (stamp(at), length, range(at, at + tested + 1)))
            for whole, no_future, no_past in zip(uncut, before, after, strict=True):
                for name, plain in whole.items():
                    share = len(plain) / len(self.centres)
                    self._variances[name] += self._variance(name, plain) * share
                    frames = no_future[name].shape[1]
                    squares[name, "future"].append(
                        self._squared(name, no_future[name], plain[:, :frames])
                    )
                    squares[name, "past"].append(
                        self._squared(name, no_past[name], plain[:, -frames:])
                    )
                at_cut = -no_past[self.output].shape[1]
                self._uncut.append(whole[self.output][:, at_cut].clone())
            report(len(self._uncut), len(self.places))

        rows = []
        for (name, side), parts in squares.items():
            by_frame, amounts = torch.cat(parts).numpy().T, self._amounts(name, side)
            frames_in_order = [frame for frame in amounts.argsort() if amounts[frame] >= 0]
            for frame in frames_in_order:
                rows.append((name, side, amounts[frame], *self._change(by_frame[frame], name)))
        return pd.DataFrame(rows, columns=["layer", "side", "context_ms", "change", "low", "high"])

    def together(self, look_ahead_ms: float, history_ms: float) -> Estimate:
        """The change in the output when both sides are cut."""
        ahead, back = (
            round(ms * self.pool.sample_rate / 1000) for ms in (look_ahead_ms, history_ms)
        )

        def both_sides(at: int) -> tuple[int, int, range]:
            return (
                self.cutter.stamp(at) - back,
                self.cutter.stamp(at) + ahead + 1,
                range(at, at + 1),
            )

        cut = (layers for sets in self._batches() for layers in self._respond(sets, both_sides))
        pairs = zip(cut, self._uncut, strict=True)
        squares = [
            self._squared(self.output, layers[self.output][:, 0], uncut) for layers, uncut in pairs
        ]
        return self._change(torch.cat(squares).numpy(), self.output)

    def _batches(self) -> Iterator[list[Excerpts]]:
        """As many sets of excerpts at a time as fill the runner's batch."""
        length, runner = self._length, self.cutter.runner
        size = max(
            runner.batch(runner.model.block or length / self.pool.sample_rate) // TOGETHER, 1
        )
        sets = list(enumerate(np.array_split(self.centres, len(self.places))))
        for first in range(0, len(sets), size):
            yield [
                Excerpts(self._read(centres), self.places[index])
                for index, centres in sets[first : first + size]
            ]

    def _read(self, centres: Places) -> Samples:
        excerpts = self.pool.read(centres, self.ticks * self.framing.tick)
        return np.pad(excerpts, [(0, 0), (0, self._length - excerpts.shape[1])], "wrap")

    def _respond(
        self, sets: list[Excerpts], heard: Callable[[int], tuple[int, int, range]]
    ) -> list[dict[str, Tensor]]:
        """For each set, each layer's response [excerpt, frame, unit].

        `heard` gives a `Cut`'s start, stop and kept ticks from the tick of the cut.
        """
        cuts = [Cut(row, *heard(each.at)) for each in sets for row in each.audio]
        responses, found = iter(self.cutter.respond(cuts)), []
        for each in sets:
            rows = [next(responses) for _ in each.audio]
            found.append({name: torch.stack([row[name] for row in rows]) for name in rows[0]})
        return found

    def _amounts(self, layer: str, side: str) -> NDArray[np.float64]:
        """The look-ahead or history, in ms, of each of a layer's frames on one side of the cut."""
        band, future = self.framing.band_of(layer), side == SIDES[0]
        first = -self.tested if future else 0
        frames = range(first * band.frames, (first + self.tested + 1) * band.frames)
        after_cut = band.stamps(frames) - self.cutter.stamp(0) / self.pool.sample_rate
        return (1000 * (-after_cut if future else after_cut)).round(6) + 0.0  # never -0

    def _change(self, squares: NDArray[np.floating], layer: str) -> Estimate:
        """The root-mean-square change over the layer's own deviation. NaN if it is constant."""
        variances = np.full(len(squares), self._variances[layer] or np.nan)
        return Estimate(*np.sqrt(ratio(squares, variances).clipped()).tolist())

    def _squared(self, layer: str, first: Tensor, second: Tensor) -> Tensor:
        """The sum over units of their squared differences, on the processor."""
        return self.framing.band_of(layer).difference(first, second).square().sum(-1).cpu()

    def _variance(self, layer: str, responses: Tensor) -> float:
        """Across [excerpt, frame, unit], summed over units: half the mean square between pairs."""
        pairs = combinations(responses, 2)
        return float(torch.stack([self._squared(layer, *pair) for pair in pairs]).mean()) / 2
