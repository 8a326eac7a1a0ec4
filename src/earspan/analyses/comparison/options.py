"""The options of `compare` and `earspan compare`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from earspan.analyses.windows.options import THRESHOLD
from earspan.options import (
    Flag,
    Number,
    Numbers,
    Options,
    Values,
    argument,
    option,
)


@dataclass(frozen=True)
class ComparisonOptions(Options):
    runs: Mapping[str, Any] = argument(
        Values(), "Results by name: of `measure_windows`, or of `fit_recordings` and `fit_windows`."
    )
    _: KW_ONLY
    threshold: float | None = option(None, THRESHOLD, "Bring all runs to this threshold.")
    steps: Sequence[float] | None = option(
        None,
        Numbers(Number(-1e15, 1e15)),
        "For an ordered series, such as checkpoints: each run's place on one axis.",
    )
    as_published: bool = option(
        False, Flag(), "Use the paper's rank-sum test, which takes units to be independent."
    )
    by_position: bool = option(
        False, Flag(), "Match layers by position, as is done anyway if no name is in all runs."
    )
