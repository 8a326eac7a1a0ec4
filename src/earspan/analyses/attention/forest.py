"""The paper's forest, as XGBoost's histogram trees."""

import json
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import xgboost
from numpy.typing import NDArray

from earspan.analyses.attention.levels import LEVELS

TREES, DEPTH, LEAF = 100, 64, 64
BAGGED = 0.632  # the share of the examples that a bootstrap sample holds
FEATURES = 1 / 3  # tried at a node. The square root would cost the states up to two points
WIDE = 400  # features. Whole rows are mostly padding, which is far quicker to treat as missing


class Forest:
    """With a squared error, a leaf holds the share of high cells and `LEAF` counts examples."""

    def __init__(
        self, features: NDArray[Any], high: NDArray[np.bool_], *, trees: int, seed: int, **more: Any
    ) -> None:
        self._missing = 0 if features.shape[1] > WIDE and trees > 1 else np.nan
        threads, bins = torch.get_num_threads(), 16 if features.dtype == np.uint8 else 64
        matrix = partial(
            xgboost.QuantileDMatrix, missing=self._missing, max_bin=bins, nthread=threads
        )
        # Levels need no search for their bins, which would take as long as 40 trees.
        levels = np.arange(LEVELS + 1, dtype=np.uint8)[:, None].repeat(features.shape[1], 1)
        data = matrix(features, high, ref=matrix(levels) if features.dtype == np.uint8 else None)
        settings = {
            "objective": "reg:squarederror",
            "num_parallel_tree": trees,
            "max_depth": DEPTH,
            "min_child_weight": LEAF,
            "subsample": BAGGED,
            "colsample_bynode": FEATURES,
            "eta": 1,
            "lambda": 0,
            "base_score": float(high.mean()),
            "max_bin": bins,
            "nthread": threads,
            "seed": seed,
        }
        self._booster = xgboost.train(settings | more, data, 1)

    def predict(self, features: NDArray[Any]) -> NDArray[np.bool_]:
        return self._booster.inplace_predict(features, missing=self._missing) > 0.5

    def nodes(self) -> pd.DataFrame:
        """Tree by tree. A cell goes `left` if its feature is under the threshold. Leaves have -1.

        `gain` is the decrease in impurity, times the examples that reach the node.
        """
        trees = json.loads(self._booster.save_raw("json"))["learner"]["gradient_booster"]
        names = {"split_indices": "feature", "split_conditions": "threshold"}
        names |= {"loss_changes": "gain", "left_children": "left", "right_children": "right"}
        return pd.DataFrame(
            {
                ours: np.concatenate([tree[theirs] for tree in trees["model"]["trees"]])
                for theirs, ours in names.items()
            }
        )
