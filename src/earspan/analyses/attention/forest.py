"""The paper's forest: its settings, and what a grown one gives back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TREES = 100
LEVEL_TREES = 32  # on levels or positions, more trees gain about a tenth of a point at most


@dataclass(frozen=True)
class ForestSettings:
    trees: int
    seed: int
    depth: int = 64
    examples_in_leaf: int = 64
    share_of_examples: float = 0.632
    """That a tree sees: as many as a bootstrap sample holds."""
    share_of_features: float = 1 / 3
    """That a node tries. The usual square root would cost the states up to two points."""


class Nodes(NamedTuple):
    """The nodes of a forest, tree after tree. Each field has a value for each node."""

    feature: NDArray[np.int64]
    threshold: NDArray[np.float64]
    gain: NDArray[np.float64]
    """The decrease in impurity, times the examples that reach the node."""
    left: NDArray[np.int64]
    """The node of the same tree to which a feature under the threshold leads. A leaf has -1."""
    right: NDArray[np.int64]
