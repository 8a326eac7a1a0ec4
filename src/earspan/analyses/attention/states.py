"""The baseline that the paper's main claim needs: the encoder's and the decoder's states."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.attention.examples import Cells, Indices
from earspan.analyses.attention.maps import Maps, Matrix

COMPONENTS, SAMPLE = 32, 20_000


@dataclass(frozen=True)
class States:
    """The principal components of every step's and every frame's state, all maps end to end."""

    components: list[Matrix]
    starts: list[Indices]

    @classmethod
    def of(cls, maps: Maps, layer: int, tested: NDArray[np.bool_]) -> "States":
        components, starts = [], []
        for side in range(2):
            sample: list[Matrix] = []
            for index in np.flatnonzero(~tested).tolist():
                if sum(map(len, sample)) < SAMPLE:
                    sample.append(maps.states(layer, side, index))
            covariance = np.atleast_2d(np.cov(np.concatenate(sample).T, dtype=np.float32))
            axes = np.linalg.eigh(covariance)[1][:, -COMPONENTS:].astype(np.float32)
            parts = [maps.states(layer, side, index) @ axes for index in range(len(tested))]
            components.append(np.concatenate(parts))
            starts.append(np.cumsum([0, *map(len, parts[:-1])]))
        return cls(components, starts)

    def features(self, cells: Cells) -> Matrix:
        """Zeros for cells in the padding."""
        sides = []
        for side, place in enumerate([cells.step, cells.frame]):
            real = place < cells.size[:, side]
            rows = self.starts[side][cells.index] + place * real
            sides.append(self.components[side][rows] * real[:, None])
        return np.concatenate(sides, 1)
