"""The forest as XGBoost's histogram trees. Only the worker processes of `growers` import this."""

import json
import os
import pickle
import signal
import sys
from functools import partial
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from earspan.analyses.attention.forest import ForestSettings, Nodes
from earspan.analyses.attention.growers import GREETING
from earspan.analyses.attention.levels import LEVELS

WIDE = 400  # features. Whole rows are mostly padding, which is far quicker to treat as missing
LEVEL_BINS, OTHER_BINS = 16, 64


class Booster:
    """Holds the forest that it grew last."""

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def grow(
        self, features: NDArray[Any], high: NDArray[np.bool_], settings: ForestSettings
    ) -> None:
        self._missing = 0 if features.shape[1] > WIDE and settings.trees > 1 else np.nan
        are_levels = features.dtype == np.uint8
        bins = LEVEL_BINS if are_levels else OTHER_BINS
        binned = partial(
            xgboost.QuantileDMatrix, missing=self._missing, max_bin=bins, nthread=self._threads
        )
        known_bins = None
        if are_levels:  # a search for their bins would take as long as 40 trees
            every_level = np.arange(LEVELS + 1, dtype=np.uint8)
            known_bins = binned(every_level[:, None].repeat(features.shape[1], axis=1))

        # One unshrunk round of parallel trees is a random forest. With a squared error, a leaf
        # holds its share of high cells, and a child's weight is its count of examples.
        parameters = {
            "objective": "reg:squarederror",
            "num_parallel_tree": settings.trees,
            "max_depth": settings.depth,
            "min_child_weight": settings.examples_in_leaf,
            "subsample": settings.share_of_examples,
            "colsample_bynode": settings.share_of_features,
            "eta": 1,
            "lambda": 0,
            "base_score": float(high.mean()),
            "max_bin": bins,
            "nthread": self._threads,
            "seed": settings.seed,
        }
        examples = binned(features, high, ref=known_bins)
        self._forest = xgboost.train(parameters, examples, num_boost_round=1)

    def predict(self, features: NDArray[Any]) -> NDArray[np.bool_]:
        return self._forest.inplace_predict(features, missing=self._missing) > 0.5

    def nodes(self) -> Nodes:
        learner = json.loads(self._forest.save_raw("json"))["learner"]
        trees = learner["gradient_booster"]["model"]["trees"]

        def joined(name: str) -> NDArray[Any]:
            return np.concatenate([tree[name] for tree in trees])

        return Nodes(
            feature=joined("split_indices"),
            threshold=joined("split_conditions"),
            gain=joined("loss_changes"),
            left=joined("left_children"),
            right=joined("right_children"),
        )


def serve(threads: int) -> None:
    """Answer each call of a `Booster` method that comes on standard input, until that closes.

    An error ends the process, and the parent reports what was printed.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # XGBoost's prints would garble the replies
    replies.write(b"\n" + GREETING + xgboost.__version__.encode() + b"\n")
    replies.flush()

    booster = Booster(threads)
    while True:
        try:
            method, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        pickle.dump(getattr(booster, method)(*arguments), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
