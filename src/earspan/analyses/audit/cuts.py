"""Replacing all the sound to one side of a cut, and seeing how far the change spreads.

The past is treated as a future, by counting samples and frames backwards. So on either side, a
cut replaces every sample from its own on, and its edge is the first frame that changes.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from earspan.analyses.audit.sketches import DYED, Sketcher, Sketches
from earspan.analyses.audit.tainting import tainted
from earspan.errors import EarspanError
from earspan.inputs.audio.recordings import Samples

FUTURE, PAST = 1, -1
FIRST_PLACES = (0.08, 0.37, 0.71, 0.96, 1.43, 1.87)  # of the first cuts, in spans
FAR_PLACES = {FUTURE: 1.4, PAST: 0.6}
PAUSE_PLACE, PAUSE_LENGTH, PAUSE_GAIN = 1.2, 0.05, 1e-5  # the first two in spans, from that cut
STEP_SECONDS, TAIL_SECONDS = 1.2, 0.3  # an input is whole steps, and goes on past what it tests
# Loud sound has a spike at the cut, since that one sample decides a bound.
LEAST_LOUD, SPIKE = 0.5, 10
# Rounding changes a frame about as much whether the new sound is far louder or all but the same.
LOUD_OVER_FAINT, MOST_ROUNDING, SAFETY = 100, 1e-3, 4
NEAR = 300  # times its rounding: with less at its edge, one sample may not show in a frame
FADED, FADING_SECONDS = 3e-6, 0.02  # see `_fades`


class Cuts:
    def __init__(self, sketcher: Sketcher, side: int, span: int, tick: Callable[[], None]) -> None:
        """`span` is in samples. `tick` is called after each pass of the model."""
        self.sketcher, self.side, self.span, self._tick = sketcher, side, span, tick
        self.last_cut = len(sketcher.sound) - 1 if side == FUTURE else 0
        self.bounded = list(sketcher.layers)
        """The layers that have not been seen to hear a whole span away."""
        self.rounding = dict.fromkeys(sketcher.layers, 0.0)
        """The change up to which a frame counts as the same."""
        self.edges: dict[str, dict[int, float]] = defaultdict(dict)
        """By layer and cut. Infinite where nothing changed."""
        self.near_rounding: set[str] = set()
        """The layers whose farthest change is so faint that their bounds may be a little short."""
        self._farthest = dict.fromkeys(sketcher.layers, 0.0)
        self._sounds = _replacements(sketcher.sound)
        self._most_rounding = max(MOST_ROUNDING, sketcher.shape_rounding)
        self._usual, self._fading = ["loud"], set[str]()
        self._done: set[tuple[int, str]] = set()
        self._runs_on = cache(self._tries_length)

    def begin(self) -> "Cuts":
        """Make the first cuts, which show each layer's rounding and which layers have no bound."""
        self._look_far()
        if self.bounded:
            self._look_first()
        return self

    def stamp(self, name: str, frame: float) -> float:
        return self.side * self.sketcher.stamp(name, self.side * frame)

    def edge(self, name: str, cut: int, *, thorough: bool = False) -> float:
        """If `thorough`, every kind of sound is tried: one sample alone may move no maximum."""
        for kind in [*self._usual, *["inverted", "quiet"] * thorough]:
            while (cut, kind) not in self._done and self.bounded:
                length = self._length_for(cut)
                self._note(cut, kind, self._changes_by(kind, cut, length, self.bounded))
                if self._length_for(cut) <= length:  # else the change may go on past the input
                    self._done.add((cut, kind))
        return self.edges[name].get(cut, -math.inf)

    def changes(
        self, cut: int, replacement: Samples, length: int, names: list[str], spike: float = 1
    ) -> dict[str, Tensor]:
        samples = self._replaced(self.sketcher.sound[:length], cut, replacement, spike)
        return self.sketcher.change(self.sketcher.plain(length), self._sketches(samples, names))

    def _changes_by(self, kind: str, cut: int, length: int, names: list[str]) -> dict[str, Tensor]:
        if kind != "nan":
            spike = SPIKE if kind in ("loud", "inverted") else 1
            return self.changes(cut, self._sounds[kind], length, names, spike)
        # Only NaN counts here, since this pass rounds in its own way.
        samples = self._replaced(self.sketcher.sound[:length], cut, self._sounds[kind], 1)
        dyed = tainted(lambda: self._sketches(samples, names))
        return {name: (each.abs().amax(1) > DYED).double() for name, each in dyed.items()}

    def _replaced(self, sound: Samples, cut: int, replacement: Samples, spike: float) -> Samples:
        samples = sound.copy()
        part = slice(max(cut, 0), len(sound)) if self.side == FUTURE else slice(0, max(1 - cut, 0))
        samples[part] = replacement[: len(sound)][part]
        if 0 <= self.side * cut < len(sound):
            samples[self.side * cut] *= spike
        return samples

    def _sketches(self, samples: Samples, names: list[str]) -> Sketches:
        self._tick()
        return self.sketcher.of(samples[None], names)

    def _look_far(self) -> None:
        """Set aside the layers that plainly have no bound, so that no more passes go to them.

        The sound has a pause here, since a floor under the input's loudest moment acts only there.
        """
        cut = self.side * round(FAR_PLACES[self.side] * self.span)
        pause = self.side * cut - self.side * round(PAUSE_PLACE * self.span)
        sound, length = self.sketcher.sound.copy(), round(PAUSE_LENGTH * self.span)
        sound[pause - length : pause + length] *= PAUSE_GAIN
        plain = self._sketches(sound, self.bounded)
        loud, faint = (
            self.sketcher.change(
                plain, self._sketches(self._replaced(sound, cut, each, 1), self.bounded)
            )
            for each in (self._sounds["loud"], np.nextafter(sound, self._sounds["loud"]))
        )
        for name, change in loud.items():
            frames = self.side * torch.arange(len(change), dtype=torch.float64)
            stamps = self.stamp(name, 0) + frames * float(self.sketcher.layers[name].hop)
            far = cut - stamps >= self.span
            least = max(
                self._most_rounding, SAFETY * LOUD_OVER_FAINT * float((faint[name] * far).max())
            )
            if (change * far).max() > least:
                self.bounded.remove(name)

    def _look_first(self) -> None:
        """A few cuts of the whole input show each layer's rounding, and which have no bound."""
        length, names = len(self.sketcher.sound), list(self.bounded)
        places = FIRST_PLACES if self.side == FUTURE else FIRST_PLACES[:4]
        cuts = [self.side * round(place * self.span) for place in places]
        loud, faint, quiet = (
            {cut: self._changes_by(kind, cut, length, names) for cut in cuts}
            for kind in ("loud", "faint", "quiet")
        )
        for cut in cuts:
            for name, change in loud[cut].items():
                alike = (change < LOUD_OVER_FAINT * faint[cut][name]) & (
                    change < self._most_rounding
                )
                self.rounding[name] = max(
                    self.rounding[name], SAFETY * float((change * alike).max())
                )
        self._allow_for_coarse_formats(names)

        for cut in cuts:
            self._note(cut, "loud", loud[cut])
            if self._note(cut, "quiet", quiet[cut]):
                self._usual = ["loud", "quiet"]
            self._done |= {(cut, "loud"), (cut, "quiet")}

        self.near_rounding = {
            name
            for name in self.bounded
            if self._edge_size(name, loud) < NEAR * self.rounding[name]
        }
        fading = (name for name in self.bounded if self._fades(name, loud))
        if (first := next(fading, None)) is not None:
            self._fading = set(self.bounded[self.bounded.index(first) :])
            self._dye(cuts)

    def _dye(self, cuts: list[int]) -> None:
        """From here on, test the fading layers with NaN too."""
        try:
            for cut in cuts:
                dyed = self._changes_by("nan", cut, len(self.sketcher.sound), self.bounded)
                self._note(cut, "nan", dyed)
        except EarspanError:  # the model refuses NaN, or spreads it in an FFT
            if self.side == PAST:  # a memory that fades is most likely endless
                self.bounded = [name for name in self.bounded if name not in self._fading]
            return
        if self._fading.intersection(self.bounded):
            self._usual.append("nan")

    def _allow_for_coarse_formats(self, names: list[str]) -> None:
        """Half precision turns an earlier layer's rounding into steps too rare to measure."""
        rounded = coarse = False
        for name in names:
            rounded |= self.rounding[name] > 0
            coarse |= rounded and self.sketcher.layers[name].dtype in (
                torch.float16,
                torch.bfloat16,
            )
            if coarse:
                self.rounding[name] = max(self.rounding[name], self.sketcher.shape_rounding)

    def _fades(self, name: str, changes: dict[int, dict[str, Tensor]]) -> bool:
        """Whether the change dies away into rounding, as in an LSTM, and so shows no true edge.

        Such a layer and those after it are also tested with NaN, which no weight can shrink.
        """
        far = self._farthest[name] > FADING_SECONDS * self.sketcher.model.sample_rate
        return far and self._edge_size(name, changes) < max(FADED, SAFETY * self.rounding[name])

    def _edge_size(self, name: str, changes: dict[int, dict[str, Tensor]]) -> float:
        """The usual change of the first frame that changes."""
        edges = {cut: edge for cut, edge in self.edges[name].items() if edge < math.inf}
        sizes = [changes[cut][name][int(self.side * edge)] for cut, edge in edges.items()]
        return float(np.median(sizes)) if sizes else math.inf

    def _note(self, cut: int, kind: str, changes: dict[str, Tensor]) -> bool:
        """Record the edges. Gives whether any is earlier than was known for this cut."""
        earlier = False
        for name in [each for each in self.bounded if kind != "nan" or each in self._fading]:
            changed = (changes[name] > self.rounding[name]).nonzero()[:, 0]
            edge = float((self.side * changed).min()) if len(changed) else math.inf
            known = self.edges[name].setdefault(cut, math.inf)
            if edge < known:
                self.edges[name][cut], earlier = edge, True
                self._farthest[name] = max(self._farthest[name], cut - self.stamp(name, edge))
            if self._farthest[name] >= self.span:
                self.bounded.remove(name)
        return earlier

    def _length_for(self, cut: int) -> int:
        """The shortest input that shows all of this cut's effect. Passes take most of the time."""
        model, whole = self.sketcher.model, len(self.sketcher.sound)
        farthest = max((self._farthest[name] for name in self.bounded), default=0)
        needed = (abs(cut) + farthest) / model.sample_rate + TAIL_SECONDS
        length = round(math.ceil(needed / STEP_SECONDS) * STEP_SECONDS * model.sample_rate)
        return length if length < whole and not model.block and self._runs_on(length) else whole

    def _tries_length(self, length: int) -> bool:
        try:
            return self.sketcher.plain(length).keys() == self.sketcher.layers.keys()
        except EarspanError:
            return False


def _replacements(sound: Samples) -> dict[str, Samples]:
    """Louder and quieter sound, since a maximum or a norm can ignore either."""
    rng = np.random.default_rng(1)
    loud = (rng.choice([-1, 1], len(sound)) * rng.uniform(LEAST_LOUD, 1, len(sound))).astype(
        np.float32
    )
    return {
        "loud": loud,
        "inverted": -loud,
        "quiet": loud / 2000,
        "faint": np.nextafter(sound, loud),
        "nan": np.full_like(sound, np.nan),
    }
