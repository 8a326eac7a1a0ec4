"""The attention maps of many utterances, kept in a temporary file and read a head at a time."""

import tempfile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.attention.options import FEWEST_UTTERANCES
from earspan.errors import EarspanError, temporary_room

Matrix = NDArray[np.float32]
"""[step, frame], with NaN where attention is masked."""

MOST_CELLS, MOST_VALUES = 20_000_000, 2**30  # of one head, and in the file


class Head(NamedTuple):
    layer: int
    head: int

    def __str__(self) -> str:
        return f"layer {self.layer} head {self.head}"


class _Place(NamedTuple):
    offset: int
    shape: tuple[int, ...]


class Maps:
    def __init__(self, needed: list[Head], *, others: bool = True) -> None:
        """Without `others`, only the `needed` heads are kept."""
        self._needed, self._others = needed, others
        self.heads: list[Head] = []
        self.recordings: list[int] = []
        """For each map. The parts of a long recording share a number."""
        self.names: list[str] = []
        self.steps: list[int] = []
        self.cells = self.masked = 0
        self._weights: list[list[_Place]] = []
        self._states: list[list[list[_Place | None]]] = []
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    @property
    def full(self) -> bool:
        large = self.cells >= MOST_CELLS or self._file.tell() >= 4 * MOST_VALUES
        return large and len(set(self.recordings)) >= 2 * FEWEST_UTTERANCES

    def add(self, recording: int, name: str, layers: list[tuple[Any, Any, Any]]) -> None:
        """For each layer: weights [heads, steps, frames], and the steps' and frames' states."""
        heads = [Head(i, head) for i, each in enumerate(layers) for head in range(len(each[0]))]
        if lacking := [head for head in self._needed if head not in heads]:
            raise EarspanError(f"There is no {lacking[0]}. They run from 0 to {heads[-1]}.")
        kept = heads if self._others else self._needed
        if self.heads not in ([], kept):
            raise EarspanError(
                f"{name} has {len(heads)} heads in {len(layers)} layers, unlike {self.names[0]}."
            )
        self.heads = kept
        shared = {id(each): each for head in kept for each in layers[head.layer][1:]}
        places = {key: self._write(each) for key, each in shared.items() if each is not None}
        self._states.append([[places.get(id(each)) for each in both] for _, *both in layers])
        weights = {layer: _masked(_array(layers[layer][0])) for layer in {h.layer for h in kept}}
        self.masked += sum(int(np.isnan(each[0]).sum()) for each in weights.values())
        self._weights.append([self._write(weights[layer][head]) for layer, head in kept])
        self.recordings.append(recording)
        self.names.append(name)
        self.steps.append(min(place.shape[0] for place in self._weights[-1]))
        self.cells += max(int(np.prod(place.shape)) for place in self._weights[-1])

    def sample_note(self, count: int) -> str:
        return (
            f"A study keeps only so many cells, so it used a random {len(self.names)} of {count}."
        )

    def weights(self, head: Head) -> list[Matrix]:
        index = self.heads.index(head)
        return [self._read(places[index]) for places in self._weights]

    def has_states(self, layer: int) -> bool:
        return all(all(layers[layer]) for layers in self._states)

    def states(self, layer: int, side: int, index: int) -> Matrix:
        """One map's states of steps (side 0) or of frames (side 1)."""
        place = self._states[index][layer][side]
        assert place
        return self._read(place)

    def close(self) -> None:
        self._file.close()

    def _write(self, values: Any) -> _Place:
        array = _array(values)
        place = _Place(self._file.tell(), array.shape)
        with temporary_room("the attention maps"):
            array.tofile(self._file)
        return place

    def _read(self, place: _Place) -> Matrix:
        self._file.seek(place.offset)
        return np.fromfile(self._file, np.float32, np.prod(place.shape)).reshape(place.shape)


def _array(values: Any) -> Matrix:
    return np.ascontiguousarray(values.cpu() if hasattr(values, "cpu") else values, np.float32)


def _masked(weights: Matrix) -> Matrix:
    """Self-attention [heads, steps, frames] with NaN under a causal, band or chunk mask.

    Such a mask leaves each step one run of frames around itself, and zeros in all heads outside.
    """
    used = np.asarray(weights.any(0))
    if used.shape[0] != used.shape[1] or used.all() or used.diagonal().mean() < 0.95:
        return weights
    inside = (used.cumsum(1) > 0) & (used[:, ::-1].cumsum(1) > 0)[:, ::-1]
    return np.where(inside, weights, np.nan)
