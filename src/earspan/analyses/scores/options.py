"""The options of `evaluate` and `earspan evaluate`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from earspan import options
from earspan.options import (
    Files,
    Flag,
    Options,
    Values,
    argument,
    option,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

    import torch

    from earspan.models.model import Model
    from earspan.results.storage import StrPath


@dataclass(frozen=True)
class ScoringOptions(Options):
    model: Model | StrPath | Sequence[Model | StrPath] = argument(
        Values(),
        "From `load_model`, or what that takes. A list, such as `list_epochs` gives, is loaded "
        "and scored one model at a time.",
    )
    audio: Any = argument(Files(), "Files, folders, manifests or a corpus, with transcripts.")
    _: KW_ONLY
    stretch: float | Sequence[float] | None = option(
        None, options.STRETCH, "Duration factors at which to score too: 1.2 is slower speech."
    )
    phones: bool = option(
        False, Flag(), "Take a Hugging Face model's output as phones, with spaces between them."
    )
    language: str | None = options.language_option()
    verbatim: bool = option(
        False, Flag(), "Compare numbers, spellings and abbreviations as they are written."
    )
    alignments: StrPath | None = options.alignments_option()
    dictionary: StrPath | None = options.dictionary_option()
    device: str | torch.device | None = options.device_option()
    progress: bool = options.progress_option()
