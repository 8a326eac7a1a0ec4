"""Which axis is time, and its hop, in a model that takes only one input length.

No shape can tell, so a burst of noise is moved, and time is the axis along which the response
moves with it. That also finds time among the tokens of a spectrogram's patches.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import torch
from torch import Tensor

from earspan.models.frames import Shift, likely_hops
from earspan.models.model import Model
from earspan.models.observing import observe
from earspan.models.tokens import PLAIN, Fold

MIXTURES = 16
LEAST_EVIDENCE = 1.1  # see `_evidence`. An axis of neurons has a deviation of about 0.25
MOST_BANDS, MOST_SPECIAL, FEWEST_FRAMES = 64, 2, 8
EXACT, FAR_OFF = 1e-3, 0.2  # mismatches of a response that was moved by whole frames

Sketch = list[Tensor]
"""For each axis of an output, [its size, MIXTURES]: random mixtures of all the other axes."""


class TimeAxis(NamedTuple):
    axis: int
    fold: Fold
    hop: Fraction | None
    """None if no one hop explains the layer."""


class TimeAxes:
    def __init__(self, model: Model, noise: Tensor) -> None:
        """`noise` is [2, the model's input length]."""
        self._model, self._length = model, noise.shape[1]
        fifth = self._length // 5
        self._distance = 2 * fifth
        # The background repeats, so that the burst has the same neighbours in both places.
        self._plain = noise[:1, : self._distance].repeat(1, 3)[:, : self._length]
        self._burst = torch.zeros_like(self._plain)
        # It is louder at low frequencies, so that the bands of a frame differ.
        low = noise[1, : fifth + 3].unfold(0, 4, 1).sum(1)
        self._burst[0, fifth : 2 * fifth] = 2 * low + noise[1, -fifth:]

        inputs = (self._plain + each for each in (0, self._burst, self._burst.roll(self._distance)))
        plain, early, late = (observe(model, each, _sketch).outputs for each in inputs)
        self._energies = {
            name: [
                torch.stack([_energy(first - none), _energy(second - none)])
                for none, first, second in zip(plain[name], early[name], late[name], strict=True)
            ]
            for name in plain
        }
        """By layer and axis, [2, its size]: how much the early and the late burst changed it."""
        self._folds: dict[int, Fold] = {}
        self._hops: dict[int, Fraction | None] = {}
        """These are by the size of the time axis."""

    def of(self, name: str) -> TimeAxis | None:
        """Ask in the order in which layers run: an early one shows time best, for all its size."""
        if (found := self.axis_and_fold(name)) is None:
            return self._without_evidence(self._energies[name])
        axis, fold = found
        if (size := self._size(name, axis)) not in self._hops:
            self._hops[size] = self._hop(name, axis, fold)
        return TimeAxis(axis, fold, self._hops[size])

    def axis_and_fold(self, name: str) -> tuple[int, Fold] | None:
        """Those that the burst shows, or else that an earlier layer of this size showed."""
        energies = self._energies[name]
        choices = [
            (_evidence(fold.unfolded(energy, 1)), axis, fold)
            for axis, energy in enumerate(energies)
            for fold in _folds(energy.shape[1])
        ]
        evidence, axis, fold = max(choices, default=(0, 0, PLAIN))
        if evidence < LEAST_EVIDENCE:
            known = [axis for axis in range(len(energies)) if self._size(name, axis) in self._folds]
            if len(energies) < 3 or len(known) != 1:
                return None
            (axis,) = known
        if (size := self._size(name, axis)) not in self._folds:
            if fold.bands == 1 and len(energies) == 3:
                fold = _interleaved(energies[axis][0])
            self._folds[size] = self._with_special_placed(name, axis, fold)
        return axis, self._folds[size]

    def _size(self, name: str, axis: int) -> int:
        return self._energies[name][axis].shape[1]

    def _with_special_placed(self, name: str, axis: int, fold: Fold) -> Fold:
        """Special tokens come first, unless it is the last ones that other sound leaves alone."""
        if not fold.special:
            return fold
        plain, other = (
            _mixed(self._model.output_of(name, each), axis)
            for each in (self._plain, 3 * self._plain.flip(1))
        )
        change = _energy(other - plain)
        last = change[-fold.special :].sum() < change[: fold.special].sum() / 10
        return fold._replace(special_last=bool(last))

    def _without_evidence(self, energies: list[Tensor]) -> TimeAxis | None:
        """A layer that no sound changes is taken to have the documented layout."""
        sizes = [energy.shape[1] for energy in energies]
        if len(sizes) == 3 and not any(energy.any() for energy in energies):
            hops = likely_hops(sizes[1], self._length, self._model.sample_rate, None)
            return TimeAxis(1, PLAIN, Fraction(hops[0]) if hops else None)
        return None

    def _hop(self, name: str, axis: int, fold: Fold) -> Fraction | None:
        """The likeliest hop, unless a move by whole frames of another is followed far better."""
        early, late = fold.unfolded(self._energies[name][axis], 1).sum(2)
        shift = Shift(self._distance, _best_shift(early, late))
        hops = likely_hops(len(early), self._length, self._model.sample_rate, shift)
        if len(hops) < 2:
            return Fraction(hops[0]) if hops else None

        def change(samples: int) -> Tensor:
            """[frame, band, mixture]: what the burst changes, with all sound this much later."""
            inputs = (each.roll(samples) for each in (self._plain + self._burst, self._plain))
            loud, plain = (_mixed(self._model.output_of(name, each), axis) for each in inputs)
            return fold.unfolded(loud - plain, 0).double()

        at_rest, mismatches = change(0), {}
        for hop in hops:
            moved = change(shift.frames * hop).roll(-shift.frames, 0)
            mismatches[hop] = float((moved - at_rest).square().sum() / at_rest.square().sum())
            if mismatches[hop] < EXACT:
                break
        best = min(mismatches, key=mismatches.__getitem__)
        chosen = best if mismatches[best] < mismatches[hops[0]] / 2 else hops[0]
        local = early[: len(early) // 10].sum() <= EXACT * early.sum()
        unexplained = local and mismatches[chosen] > FAR_OFF and self._length % chosen
        return None if unexplained else Fraction(chosen)


def _sketch(output: Tensor) -> Sketch:
    """Enough of an output to see where it changes, in little memory."""
    return [_mixed(output, axis) for axis in range(output.ndim)]


def _mixed(output: Tensor, axis: int) -> Tensor:
    size = output.shape[axis]
    if size == 1:  # nothing can move along it, so mixing all would be wasted
        return torch.zeros(1, MIXTURES)
    rows = output.real.float().nan_to_num(0, 0, 0).movedim(axis, 0).reshape(size, -1)
    weights = torch.randn(rows.shape[1], MIXTURES, generator=torch.Generator().manual_seed(0))
    return (rows @ weights.to(rows.device)).cpu()


def _energy(change: Tensor) -> Tensor:
    return change.double().square().sum(1)


def _folds(tokens: int) -> Iterator[Fold]:
    """Plain frames, and every way to lay the tokens out band after band."""
    yield PLAIN
    for bands in range(2, min(MOST_BANDS, tokens // FEWEST_FRAMES) + 1):
        if tokens % bands <= MOST_SPECIAL:
            yield Fold(tokens % bands, bands)


def _evidence(energies: Tensor) -> float:
    """How surely the early burst changed the first half of [2, frame, band] more than the late one
    did, and the second half less."""
    early, late = energies
    contrast = ((late - early) / (late + early + 1e-6 * energies.max())).nan_to_num(0)
    half = torch.linspace(-1, 1, len(contrast)).sign()[:, None]
    return float((contrast * half).sum()) / contrast.numel() ** 0.5


def _interleaved(early: Tensor) -> Fold:
    """Where a frame's bands lie together, the change within the burst repeats at their number."""
    tokens = len(early)
    levels = early[round(0.23 * tokens) : round(0.37 * tokens)].clamp(min=1e-300).log()
    for bands in range(2, min(MOST_BANDS, len(levels) // FEWEST_FRAMES) + 1):
        frames = levels[: len(levels) // bands * bands].view(-1, bands)
        if tokens % bands <= MOST_SPECIAL and frames.var(0).mean() < frames.var() / 2:
            return Fold(tokens % bands, bands, time_first=True)
    return PLAIN


def _best_shift(early: Tensor, late: Tensor) -> int:
    """The frames by which one profile best matches the other."""
    spectra = (torch.fft.rfft((each - each.median()).clamp(min=0).sqrt()) for each in (early, late))
    first, second = spectra
    return int(torch.fft.irfft(first.conj() * second, len(early)).argmax())
