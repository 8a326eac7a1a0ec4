"""The options of `explain_attention` and `find_alignment_heads`, and of their commands."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from earspan import options
from earspan.errors import EarspanError
from earspan.options import (
    File,
    Flag,
    Names,
    Number,
    Numbers,
    Options,
    Values,
    argument,
    option,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

    import torch

    from earspan.results.storage import StrPath

FEWEST_UTTERANCES = 5


@dataclass(frozen=True)
class AttentionOptions(Options):
    model: Any = argument(
        Values(),
        "A model, or a name that `load_model` takes. Or, without audio, a list of [step, frame] "
        "matrices or of .npy or .npz files. Each may have axes for heads, or layers and heads, "
        "in front.",
    )
    audio: Any = options.audio_argument(default=None)
    _: KW_ONLY
    sample_rate: int | None = options.sample_rate_option()
    history: int | Sequence[int] = option(
        range(1, 9), Numbers(Number(1, 32, whole=True)), "The values of p, the previous rows used."
    )
    heads: str | Sequence[str | tuple[int, int]] | None = option(
        None,
        Names(),
        "Those to study in full, as layer.head or (layer, head), counted from 0. By default the "
        "three in which the order of rows adds the most.",
    )
    screen: bool = option(
        True, Flag(), "Give all other heads a short study. Turning this off needs `heads`."
    )
    best: int | None = option(
        None,
        Number(FEWEST_UTTERANCES, 10**9, whole=True),
        "Keep this many of the best-recognised utterances.",
    )
    decode: bool = option(
        False, Flag(), "Follow the model's own output even where there is a transcript."
    )
    encoder: bool = option(
        False, Flag(), "Study the encoder's self-attention, even where there is a decoder."
    )
    windows: Any = option(
        None,
        File(),
        "A result of `measure_windows` for this model, or its folder. Each layer's window then "
        "stands beside the spans of its heads.",
        setting=False,
    )
    language: str | None = options.language_option()
    alignments: StrPath | None = options.alignments_option()
    dictionary: StrPath | None = options.dictionary_option()
    cells: int = option(
        200_000,
        Number(1000, 10_000_000, whole=True),
        "The most cells to train a forest on, and to test it on.",
    )
    as_published: bool = option(
        False, Flag(), "Use the paper's whole rows, padding and shuffled split."
    )
    seed: int = options.seed_option("the split, the cells and the trees")
    device: str | torch.device | None = options.device_option()
    progress: bool = options.progress_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.history:
            raise EarspanError("history needs at least one value of p.")
        if not (self.screen or self.heads):
            raise EarspanError("Without the screen, name the heads to study.")


@dataclass(frozen=True)
class AlignmentOptions(Options):
    """Find the heads by which a decoder's words are best timed."""

    model: Any = options.model_argument()
    audio: Any = options.audio_argument()
    _: KW_ONLY
    sample_rate: int | None = options.sample_rate_option()
    alignments: StrPath | None = options.alignments_option()
    utterances: int = option(
        60,
        Number(FEWEST_UTTERANCES, 100_000, whole=True),
        "The most to listen to. A fifth, up to 100, are held out for the score. Heads are chosen "
        "on up to 50.",
    )
    language: str | None = options.language_option()
    seed: int = options.seed_option("the utterances and their split")
    device: str | torch.device | None = options.device_option()
    progress: bool = options.progress_option()
