"""The options of `measure_durations` and `earspan durations`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from earspan import options
from earspan.options import (
    Files,
    Number,
    Options,
    Values,
    argument,
    option,
)

if TYPE_CHECKING:
    from earspan.results.storage import StrPath


@dataclass(frozen=True)
class DurationsOptions(Options):
    """Measure how long the phones, syllables and words of an aligned corpus last."""

    audio: Any = argument(Files(), "Files, folders, manifests or a corpus, with alignments.")
    _: KW_ONLY
    alignments: StrPath | None = options.alignments_option()
    word: str | None = option(
        None,
        Values(),
        "The example to draw. By default the paper's 'before' if it is common, or else the "
        "commonest word of several syllables.",
    )
    min_count: int = option(
        20, Number(2, 10**9, whole=True), "Give the variability of words spoken this often."
    )
