"""From cuts to the farthest and the least that each layer's frames hear, to the sample."""

import math
from typing import NamedTuple

from earspan.analyses.audit.cuts import FUTURE, Cuts

EVERY_FRAME_SECONDS = 0.01  # faster frames are tested only where a chunk is likely to end
POWER_OF_TWO_SECONDS = 0.016
REPEATS = 8  # of a period, that are checked
MOST_NEARBY = 25  # frames of an inner layer that are tested around the output's worst


class Bound(NamedTuple):
    """In samples from a frame's time stamp. Infinite for no bound, and NaN for a deaf layer."""

    worst: float
    least: float
    frame: int = 0
    """The first found that is worst."""


class Search:
    """The bounds on one side. Every cut that is made for one layer serves all the others too."""

    def __init__(self, cuts: Cuts) -> None:
        self.cuts, self.layers = cuts, cuts.sketcher.layers

    def bounds(self, outputs: list[str]) -> dict[str, Bound]:
        """The outputs' frames are all tested within the span, and others where it matters."""
        for name in self.layers:
            self._start(name)
        for name in outputs:
            self._test(name, self._frames_in_span(name))
        for name in outputs:
            worst, least, frame = self._bound(name)
            if least < worst < math.inf:
                self._test_all_around(self.cuts.stamp(name, frame), worst)
        for name in self.layers:  # first, since cuts for later layers can show more of earlier ones
            self._bound(name)
        return {name: self._bound(name) for name in self.layers}

    def period(self, name: str, bound: Bound) -> float:
        """The samples after which the worst frame comes again, or NaN if frames are all alike."""
        if not bound.least < bound.worst < math.inf or self.layers[name].codes:
            return math.nan
        side, hop = self.cuts.side, float(self.layers[name].hop)

        def is_worst(frame: int) -> bool:
            return self._hears(name, side * frame, bound.worst)

        tested = sorted(side * frame for frame in self._frames_in_span(name))
        first = next(filter(is_worst, tested), side * bound.frame)

        def repeats_after(step: int) -> bool:
            """Frames that differ by chance, as after a maximum, do not go on in step."""
            later = range(first + step, first + max(int(self.cuts.span / hop), step + 1), step)
            return all(is_worst(frame) and not is_worst(frame - 1) for frame in later[:REPEATS])

        steps = self._borders(name, 1, self.cuts.span)
        again = next((n for n in steps if is_worst(first + n) and not is_worst(first + n - 1)), 0)
        # A fast layer is tested only at round times, so its period may be a part of that.
        parts = (step for step in range(2, again + 1) if again % step == 0)
        return next(filter(repeats_after, parts), math.nan) * hop

    def _start(self, name: str) -> None:
        """Solve one early frame, whose passes are short. In most layers all others are like it."""
        edges = self.cuts.edges[name]
        heard = [cut for cut, edge in edges.items() if edge < math.inf]
        if heard and name in self.cuts.bounded:
            self._last_heard(name, int(edges[min(heard, key=abs)]))
            if self.cuts.side == FUTURE:  # padding by reflection makes the first frame look ahead
                self._test(name, [0])

    def _bound(self, name: str) -> Bound:
        worst, frame = self._worst(name)
        return Bound(worst, self._least(name) if math.isfinite(worst) else worst, frame)

    def _worst(self, name: str) -> tuple[float, int]:
        """Follow the cut that shows the most to its frame's last sample, until none shows more."""
        solved = None
        while name in self.cuts.bounded:
            edges = [(cut, edge) for cut, edge in self.cuts.edges[name].items() if edge < math.inf]
            if not edges:
                return math.nan, 0
            cut, edge = max(
                edges, key=lambda each: round(each[0] - self.cuts.stamp(name, each[1]), 6)
            )
            if cut == solved:
                return cut - self.cuts.stamp(name, edge), int(edge)
            solved = self._last_heard(name, int(edge))
        return math.inf, 0

    def _least(self, name: str) -> float:
        """The frame before an edge hears nothing from that cut on."""
        edges = {cut: edge for cut, edge in self.cuts.edges[name].items() if edge < math.inf}
        first = min(edges.values())
        limits = {int(edge) - 1: math.inf for edge in edges.values() if edge > first}
        for cut, edge in edges.items():
            if edge > first:
                before = int(edge) - 1
                limits[before] = min(limits[before], cut - self.cuts.stamp(name, before))
        frame = min(limits, key=limits.__getitem__, default=int(first))
        return self._last_heard(name, frame) - self.cuts.stamp(name, frame)

    def _last_heard(self, name: str, frame: int) -> int:
        """The last sample that this frame or one before it hears. Some cut must have changed it."""
        edges, stride = self.cuts.edges[name], math.ceil(self.layers[name].hop)
        while True:
            heard = max(cut for cut, edge in edges.items() if edge <= frame)
            unheard = min((cut for cut in edges if cut > heard), default=self.cuts.last_cut + 1)
            if heard >= self.cuts.last_cut or name not in self.cuts.bounded:
                return heard
            if unheard > heard + 1:
                self.cuts.edge(name, min((heard + unheard) // 2, heard + stride))
                stride *= 2
            elif self.cuts.edge(name, unheard, thorough=True) > frame:
                return heard

    def _hears(self, name: str, frame: int, distance: float) -> bool:
        """Whether the frame hears a sample at least this far from its stamp."""
        wanted = math.ceil(self.cuts.stamp(name, frame) + distance - 1e-6)
        edges = self.cuts.edges[name].items()
        if any(cut >= wanted and edge <= frame for cut, edge in edges):
            return True
        if any(cut <= wanted and edge > frame for cut, edge in edges):
            return False
        return wanted <= self.cuts.last_cut and self.cuts.edge(name, wanted) <= frame

    def _test(self, name: str, frames: list[int]) -> None:
        """Make sure that none of these frames hears farther than the worst, or find how far."""
        worst, _ = self._worst(name)
        for frame in frames:
            if math.isfinite(worst) and self._hears(name, frame, worst + 1e-3):
                worst, _ = self._worst(name)

    def _test_all_around(self, stamp: float, distance: float) -> None:
        """An inner layer may be at fault in only the frames that the output's worst one hears."""
        start, stop = sorted(self.cuts.side * each for each in (stamp, stamp + distance))
        for name in list(self.cuts.bounded):
            frames = self._likely_frames(name, max(start - self._least_step(), 0), stop)
            self._test(name, frames[:MOST_NEARBY] + frames[-MOST_NEARBY:])

    def _frames_in_span(self, name: str) -> list[int]:
        """On the past side they begin with the first that has all its history."""
        worst, _ = self._worst(name)
        if not math.isfinite(worst):
            return []
        start = 0 if self.cuts.side == FUTURE else max(worst, 0)
        return self._likely_frames(name, start, start + self.cuts.span)

    def _likely_frames(self, name: str, start: float, stop: float) -> list[int]:
        """Between two samples, those that may border on a chunk: its last frame, or its first."""
        side, hop = self.cuts.side, float(self.layers[name].hop)
        borders = self._borders(name, start, stop)
        return [side * (border - (side == FUTURE)) for border in borders if border * hop > 0]

    def _borders(self, name: str, start: float, stop: float) -> list[int]:
        """The frames at which a chunk may begin: all, or of a fast layer those at round times."""
        hop, rate = float(self.layers[name].hop), self.cuts.sketcher.model.sample_rate
        power_of_two = 2 ** round(math.log2(POWER_OF_TWO_SECONDS * rate))
        grids = [hop] if hop >= self._least_step() else [self._least_step(), power_of_two]
        times = (
            index * grid
            for grid in grids
            for index in range(math.ceil(start / grid), math.floor(stop / grid) + 2)
        )
        return sorted({round(time / hop) for time in times})

    def _least_step(self) -> float:
        return EVERY_FRAME_SECONDS * self.cuts.sketcher.model.sample_rate
