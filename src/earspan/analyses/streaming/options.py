"""The options of `measure_context` and `earspan context`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from earspan import options
from earspan.errors import EarspanError
from earspan.options import (
    Choice,
    Number,
    Numbers,
    Options,
    option,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

    import torch

    from earspan.models.model import Model
    from earspan.results.storage import StrPath

SHORTEST_EXCERPT = 1  # second


@dataclass(frozen=True)
class CuttingOptions(Options):
    """Find the least look-ahead and history that a model needs, by cutting its input."""

    model: Model | StrPath = options.model_argument()
    audio: Any = options.audio_argument()
    _: KW_ONLY
    sample_rate: int | None = options.sample_rate_option()
    layers: str | Sequence[str] | None = options.layers_option(
        "The last of them to run counts as the output."
    )
    tolerance: float = option(
        0.1,
        Number(1e-5, 1, "a fraction: 0.1 is 10%"),
        "The root-mean-square change to accept, as a fraction of the output's deviation.",
    )
    excerpts: int = option(96, Number(8, 100_000, whole=True), "How many excerpts to cut.")
    excerpt: float | None = option(
        None,
        Number(SHORTEST_EXCERPT, 600, "seconds"),
        "Their length, of which 35% is the longest look-ahead or history tested. By default 10 s, "
        "or less if the recordings are shorter.",
    )
    past: str | None = option(
        None,
        Choice(("drop", "silence")),
        "drop or silence. By default the past is dropped, unless that would shift the model's "
        "positions.",
    )
    wer_tolerance: float = option(
        0.01,
        Number(0, 0.99, "a fraction: 0.01 is one point"),
        "The increase in word error rate to accept: 0.01 is one point.",
    )
    wer_seconds: float = option(
        180,
        Number(0, 1e6),
        "How much transcribed speech a CTC recogniser decodes at each context. The recommended one "
        "gets up to eight times that. 0 is none.",
    )
    chunk: float = option(1.0, Number(0.01, 60, "seconds"), "The length of the chunks it decodes.")
    contexts: Sequence[float] = option(
        (0, 0.1, 0.25, 0.5, 1, 2),
        Numbers(Number(0, 60, "seconds")),
        "The look-aheads and histories at which it decodes them.",
    )
    seed: int = options.seed_option("the excerpts and the utterances")
    full_precision: bool = options.full_precision_option()
    device: str | torch.device | None = options.device_option()
    progress: bool = options.progress_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.contexts:
            raise EarspanError("contexts needs at least one look-ahead, in seconds.")
