"""The options of `train` and `earspan train`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from earspan import options
from earspan.options import (
    Choice,
    File,
    Files,
    Flag,
    Number,
    Options,
    Values,
    argument,
    option,
)

if TYPE_CHECKING:
    import torch

    from earspan.results.storage import StrPath


@dataclass(frozen=True)
class TrainingOptions(Options):
    preset: str = argument(
        Values(), "deepspeech2, bilstm, quartznet or encoder-decoder, each also with -small."
    )
    audio: Any = argument(Files(), "Files, folders, manifests or a corpus, with transcripts.")
    out: StrPath = argument(File(), "The folder for the checkpoints, which `load_model` opens.")
    _: KW_ONLY
    epochs: int | None = option(
        None, Number(1, 9999, whole=True), "How many to have done at the end."
    )
    targets: str | None = option(
        None,
        Choice(("graphemes", "words", "phones")),
        "graphemes, words or phones. The encoder-decoder takes only phones.",
    )
    alignments: StrPath | None = options.alignments_option()
    dictionary: StrPath | None = options.dictionary_option()
    batch_size: int | None = option(
        None, Number(1, 4096, whole=True), "Utterances in a step, over all devices."
    )
    learning_rate: float | None = option(None, Number(1e-8, 1), "Adam's, at its peak.")
    augment: float | None = option(
        None,
        Number(0, 1, "a probability"),
        "The chance of each of noise, reverberation and frequency masking.",
    )
    full_precision: bool = option(False, Flag(), "Do not use mixed precision.")
    seed: int = options.seed_option("the first weights, the batches and the augmentation")
    device: str | torch.device | None = options.device_option()
    overwrite: bool = options.overwrite_option(
        "Delete another or a finished run's checkpoints in `out`, and start afresh."
    )
    progress: bool = options.progress_option()
