"""How much each lag matters to a forest, beside a control whose rows were shuffled."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from earspan.analyses.attention.examples import Indices, Task
from earspan.analyses.attention.forest import ForestSettings
from earspan.analyses.attention.growers import Grower, Growers
from earspan.analyses.attention.levels import HIGHEST_LOW, LEVELS
from earspan.stats.ratios import Estimate, mean_by

PERMUTED_CELLS = 40_000


class Evidence(NamedTuple):
    """What forests that see the whole history say of its lags."""

    matrix: Indices
    """[test cell]: the index of its matrix."""
    hits: NDArray[np.bool_]
    """[test cell]: whether the forest is right."""
    lost: NDArray[np.int8]
    """[lag, test cell]: 1 where permuting the lag spoils the answer, and -1 where it mends it."""
    split_lag: Indices
    """[split]: the lag that it asks about, counted from 0."""
    split_threshold: NDArray[np.float64]
    split_gain: NDArray[np.float64]

    @classmethod
    def joined(cls, parts: list["Evidence"]) -> "Evidence":
        return cls(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Influence:
    real: Evidence
    control: Evidence
    """From the same cells of matrices whose rows were shuffled."""
    utterances: Indices
    """Of each matrix."""

    def by_lag(self) -> pd.DataFrame:
        """The accuracy lost when a lag is permuted, and its share of the impurity removed."""
        lags = len(self.real.lost)
        table = pd.DataFrame({"lag": np.arange(1, lags + 1)})
        for prefix, evidence in {"": self.real, "control_": self.control}.items():
            columns = [f"{prefix}{name}" for name in ("permutation", "low", "high")]
            table[columns] = [self._mean(lost) for lost in evidence.lost]
            gains = np.bincount(evidence.split_lag, evidence.split_gain, minlength=lags)
            table[f"{prefix}impurity"] = gains / max(gains.sum(), 1e-30)
        return table

    def contrasts(self) -> dict[tuple[str, str], Estimate]:
        """Each lag's influence over the next one's, and the first's over the last's.

        The control's is taken off the last of these. Off the others, its own fall would pass for
        a rise.
        """
        real, net = self.real.lost, self.real.lost - self.control.lost
        falls = {(near, far): real[near] - real[far] for near, far in pairwise(range(len(real)))}
        if falls:
            falls[0, len(real) - 1] = net[0] - net[-1]
        return {
            (f"lag {near + 1}", f"lag {far + 1}"): self._mean(fall)
            for (near, far), fall in falls.items()
        }

    def order_gain(self) -> Estimate:
        """The accuracy on real rows, less that on shuffled ones."""
        return self._mean(self.real.hits.astype(np.int8) - self.control.hits)

    def conditions(self) -> NDArray[np.float64]:
        """For each level, the share of splits that ask whether a cell has at least that level."""
        asked = np.ceil(self.real.split_threshold.clip(1, LEVELS + 1)).astype(int)
        asked[asked > LEVELS] = 1  # how XGBoost asks whether a cell is there at all
        return np.bincount(asked, minlength=LEVELS + 1)[1:] / max(len(asked), 1)

    def _mean(self, values: NDArray[np.int8]) -> Estimate:
        return mean_by(values, self.utterances[self.real.matrix])


def measure_influence(
    real: list[Task],
    control: list[Task],
    utterances: Indices,
    settings: ForestSettings,
    growers: Growers,
) -> Influence:
    """Grow a forest for each task, and permute each lag of its test cells in turn."""
    work = partial(_evidence, settings=settings, most_cells=PERMUTED_CELLS // len(real))
    parts = list(growers.map(work, real + control))
    count = len(real)
    return Influence(Evidence.joined(parts[:count]), Evidence.joined(parts[count:]), utterances)


def _evidence(grower: Grower, task: Task, settings: ForestSettings, most_cells: int) -> Evidence:
    _, lags, width = task.train.past.shape
    grower.grow(task.train.history(lags), task.train.level > HIGHEST_LOW, settings)

    cells = task.test.first(most_cells)
    high = cells.level > HIGHEST_LOW
    hits = grower.predict(cells.history(lags)) == high
    lost = np.empty((lags, len(high)), np.int8)
    for lag in range(lags):
        past = cells.past.copy()
        past[:, lag] = np.roll(past[:, lag], 1, axis=0)  # the cells are in a random order
        permuted_hits = grower.predict(past.reshape(len(past), -1)) == high
        lost[lag] = hits.astype(np.int8) - permuted_hits

    nodes = grower.nodes()
    splits = nodes.left >= 0
    return Evidence(
        matrix=cells.index,
        hits=hits,
        lost=lost,
        split_lag=nodes.feature[splits] // width,
        split_threshold=nodes.threshold[splits],
        split_gain=nodes.gain[splits],
    )
