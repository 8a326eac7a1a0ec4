"""The attention maps of many utterances, kept in a temporary file and read a head at a time."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.attention.options import FEWEST_UTTERANCES
from earspan.errors import EarspanError, temporary_room
from earspan.inputs.corpus.alignments import Word

Matrix = NDArray[np.float32]
"""[step, frame], with NaN where attention is masked."""
Layer = tuple[Any, Any, Any]
"""Arrays or tensors: weights [head, step, frame], then states [step, unit] and [frame, unit].

Either kind of states may be None.
"""
Axis = Literal["step", "frame"]

MOST_CELLS = 20_000_000  # of one head
MOST_BYTES = 2**32
NEAR_HOP = 0.1  # the share by which an utterance's frames may miss its length


class Head(NamedTuple):
    layer: int
    head: int

    def __str__(self) -> str:
        return f"layer {self.layer} head {self.head}"


class Heard(NamedTuple):
    """What is known of the utterance behind one map."""

    seconds: float = math.nan
    tokens: tuple[str, ...] = ()
    words: Sequence[Word] = ()
    """Aligned."""


class _Place(NamedTuple):
    """Of an array in the file."""

    offset: int
    shape: tuple[int, ...]


class Maps:
    def __init__(self, needed: list[Head], *, others: bool = True) -> None:
        """Without `others`, only the `needed` heads are kept."""
        self._needed, self._others = needed, others
        self.heads: list[Head] = []
        self.masked = False
        """Whether any cell is masked."""
        self.hops: list[float] = []
        """The seconds in a frame, of each of the model's layers."""
        self.blocks: list[str] = []
        """For each layer of an encoder's attention, the name of the model's layer that holds it."""
        self._cells = 0
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

        # These have an entry for each map.
        self.utterances: list[int] = []
        """Maps with one number stay on one side of the split, as the parts of a recording do."""
        self.names: list[str] = []
        self.steps: list[int] = []
        self.heard: list[Heard] = []
        self._weights: list[dict[Head, _Place]] = []
        self._states: list[dict[tuple[int, Axis], _Place]] = []

    @property
    def full(self) -> bool:
        large = self._cells >= MOST_CELLS or self._file.tell() >= MOST_BYTES
        return large and len(set(self.utterances)) >= 2 * FEWEST_UTTERANCES

    @property
    def crossing(self) -> bool:
        """Whether steps are a decoder's, and not the frames themselves."""
        places = (place for each in self._weights for place in each.values())
        return bool(self.heard[0].tokens) or any(x.shape[0] != x.shape[1] for x in places)

    def add(self, utterance: int, name: str, layers: Sequence[Layer], heard: Heard) -> None:
        self.heads = self._heads_to_keep(name, layers)
        kept = {head.layer: layers[head.layer] for head in self.heads}
        self._states.append(self._write_states(kept))

        by_layer = {number: _with_mask(_array(weights)) for number, (weights, *_) in kept.items()}
        self.masked |= any(np.isnan(weights[0]).any() for weights in by_layer.values())
        places = {head: self._write(by_layer[head.layer][head.head]) for head in self.heads}
        self._weights.append(places)

        self.utterances.append(utterance)
        self.names.append(name)
        self.heard.append(heard)
        self.steps.append(min(place.shape[0] for place in places.values()))
        self._cells += max(math.prod(place.shape) for place in places.values())

    def sample_note(self, count: int) -> str:
        """The note for a study that was full before all `count` maps were added."""
        return (
            f"A study keeps only so many cells, so it used a random {len(self.names)} of {count}."
        )

    def weights(self, head: Head, chosen: Iterable[int] | None = None) -> list[Matrix]:
        """Its maps, or the `chosen` ones."""
        indices = range(len(self.names)) if chosen is None else chosen
        return [self._read(self._weights[index][head]) for index in indices]

    def cells(self, head: Head, index: int) -> int:
        return math.prod(self._weights[index][head].shape)

    def frame_seconds(self, layer: int) -> float:
        """Of one layer's frames. NaN for matrices that came without audio."""
        head = next(each for each in self.heads if each.layer == layer)
        longest = int(np.argmax([each.seconds for each in self.heard]))
        measured = self.heard[longest].seconds / self._weights[longest][head].shape[1]
        return next((hop for hop in self.hops if abs(measured / hop - 1) < NEAR_HOP), measured)

    def has_states(self, layer: int) -> bool:
        return all((layer, "step") in each and (layer, "frame") in each for each in self._states)

    def states(self, layer: int, axis: Axis, index: int) -> Matrix:
        """The states of one map's steps, [step, unit], or of its frames, [frame, unit]."""
        return self._read(self._states[index][layer, axis])

    def close(self) -> None:
        self._file.close()

    def _heads_to_keep(self, name: str, layers: Sequence[Layer]) -> list[Head]:
        heads = [
            Head(number, head)
            for number, (weights, *_) in enumerate(layers)
            for head in range(len(weights))
        ]
        if lacking := [head for head in self._needed if head not in heads]:
            raise EarspanError(f"There is no {lacking[0]}. They run from 0 to {heads[-1]}.")
        kept = heads if self._others else self._needed
        if self.heads and self.heads != kept:
            raise EarspanError(
                f"{name} has {len(heads)} heads in {len(layers)} layers, unlike {self.names[0]}."
            )
        return kept

    def _write_states(self, layers: dict[int, Layer]) -> dict[tuple[int, Axis], _Place]:
        """States that several layers share, such as the encoder's output, are written once."""
        written: dict[int, _Place] = {}
        places = {}
        for number, (_, step_states, frame_states) in layers.items():
            by_axis: dict[Axis, Any] = {"step": step_states, "frame": frame_states}
            for axis, states in by_axis.items():
                if states is None:
                    continue
                if id(states) not in written:
                    written[id(states)] = self._write(states)
                places[number, axis] = written[id(states)]
        return places

    def _write(self, values: Any) -> _Place:
        array = _array(values)
        place = _Place(self._file.tell(), array.shape)
        with temporary_room("the attention maps"):
            array.tofile(self._file)
        return place

    def _read(self, place: _Place) -> Matrix:
        self._file.seek(place.offset)
        return np.fromfile(self._file, np.float32, math.prod(place.shape)).reshape(place.shape)


def as_numpy(values: Any) -> NDArray[Any]:
    """An array from an array, or from a tensor in any number format on any device."""
    return np.asarray(values.detach().cpu().float() if hasattr(values, "detach") else values)


def _array(values: Any) -> Matrix:
    return np.ascontiguousarray(as_numpy(values), np.float32)


def _with_mask(weights: Matrix) -> Matrix:
    """Weights [head, step, frame], with NaN under any causal, band or chunk mask.

    Such a mask leaves each step one run of frames around itself, and zeros in all heads outside.
    """
    _, steps, frames = weights.shape
    used = np.asarray(weights.any(axis=0))
    is_self_attention = steps == frames and used.diagonal().mean() >= 0.95
    if not is_self_attention or used.all():
        return weights
    from_first_used = used.cumsum(axis=1) > 0
    up_to_last_used = (used[:, ::-1].cumsum(axis=1) > 0)[:, ::-1]
    return np.where(from_first_used & up_to_last_used, weights, np.nan)
