"""The baseline that the paper's main claim needs: the encoder's and the decoder's states."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.attention.examples import Cells, Indices
from earspan.analyses.attention.maps import Maps, Matrix

COMPONENTS = 32
SAMPLED_STATES = 20_000  # to which the components are fitted


@dataclass(frozen=True)
class _Components:
    """The principal components of the states along one axis of the maps."""

    values: Matrix
    """[place, component], with all maps end to end."""
    starts: Indices
    """Where each map begins."""

    @classmethod
    def of(cls, read: Callable[[int], Matrix], tested: NDArray[np.bool_]) -> "_Components":
        """`read` gives a map's states [place, unit]. Held-out maps do not shape the components."""
        sample: list[Matrix] = []
        for index in np.flatnonzero(~tested).tolist():
            if sum(map(len, sample)) >= SAMPLED_STATES:
                break
            sample.append(read(index))
        covariance = np.atleast_2d(np.cov(np.concatenate(sample).T, dtype=np.float32))
        axes = np.linalg.eigh(covariance).eigenvectors[:, -COMPONENTS:].astype(np.float32)
        parts = [read(index) @ axes for index in range(len(tested))]
        return cls(np.concatenate(parts), starts=np.cumsum([0, *map(len, parts[:-1])]))

    def at(self, index: Indices, place: Indices, length: Indices) -> Matrix:
        """[cell, component], with zeros where a place lies in the padding past its map's length."""
        inside = place < length
        return self.values[self.starts[index] + place * inside] * inside[:, None]


@dataclass(frozen=True)
class States:
    """What one layer's queries and keys were made from."""

    of_steps: _Components
    of_frames: _Components

    @classmethod
    def of(cls, maps: Maps, layer: int, tested: NDArray[np.bool_]) -> "States":
        return cls(
            of_steps=_Components.of(partial(maps.states, layer, "step"), tested),
            of_frames=_Components.of(partial(maps.states, layer, "frame"), tested),
        )

    def features(self, cells: Cells) -> Matrix:
        """[cell, feature]: the components of a cell's step, then those of its frame."""
        steps, frames = cells.size.T
        of_step = self.of_steps.at(cells.index, cells.step, steps)
        of_frame = self.of_frames.at(cells.index, cells.frame, frames)
        return np.concatenate([of_step, of_frame], axis=1)
