"""`evaluate`: word, character and phone error rates."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd
import torch

from earspan.audio.stretching import stretch_factors
from earspan.corpus.corpus import load_corpus
from earspan.corpus.references import References, references
from earspan.corpus.scoring import errors
from earspan.errors import EarspanError, as_tuple
from earspan.models.devices import choose_device
from earspan.models.kernels import running
from earspan.models.loading import load_model
from earspan.models.model import Model
from earspan.models.transcribing import recogniser_of, transcribe
from earspan.progress import progress_bar
from earspan.scores.result import UTTERANCES, Scores
from earspan.storage import StrPath


def evaluate(
    model: Model | StrPath | Sequence[Model | StrPath],
    audio: Any,
    *,
    stretch: float | Sequence[float] | None = None,
    alignments: StrPath | None = None,
    dictionary: StrPath | None = None,
    device: str | torch.device | None = None,
    progress: bool = True,
) -> Scores:
    """Score a recogniser's greedy output against what was said.

    Args:
        model: From `load_model`, or what that takes. A list, such as `list_epochs` gives, is
            loaded and scored one model at a time.
        audio: Files, folders, manifests or a corpus, with transcripts.
        stretch: Duration factors at which to score too: 1.2 is slower speech.
        alignments: For a recogniser of phones, where to take them from if not beside the audio.
        dictionary: A pronouncing dictionary to take phones from instead.
        device: Where the model runs.
        progress: Show a progress bar.
    """
    sources, factors = as_tuple(model), stretch_factors(as_tuple(stretch) or ())
    if not sources:
        raise EarspanError("There is no model to score.")
    corpus = load_corpus(audio, alignments=alignments)

    @cache
    def spoken_in(phones: bool) -> References:
        return references(corpus, phones=phones, dictionary=dictionary)

    rows: list[dict[str, Any]] = []
    notes, names = [], []
    with progress_bar("Scoring", show=progress) as report:
        for source in sources:
            loaded = source if isinstance(source, Model) else load_model(source)
            if loaded.name in names:
                raise EarspanError(f"Two of the models are named {loaded.name}.")
            names.append(loaded.name)
            phones, chosen = recogniser_of(loaded).phones, choose_device(loaded, device)
            spoken = spoken_in(bool(phones))
            spoken.require_some()
            recordings = {index: corpus.recordings[index] for index in spoken.said}
            with running(loaded, chosen):
                for factor in factors:
                    for index, text in transcribe(
                        loaded, recordings, chosen, spoken.skipped, factor
                    ):
                        said, name = spoken.said[index], corpus.relative_path(index).as_posix()
                        row = {"model": loaded.name, "stretch": factor, "recording": name}
                        for rate, (wrong, count) in errors(said, text, phones).items():
                            row |= {f"{rate}_errors": wrong, f"{rate}_tokens": count}
                        rows.append(row | {"said": said, "heard": text.strip()})
                        report(len(rows), len(sources) * len(factors) * len(recordings))
            notes += spoken.notes()
    if not rows:
        raise EarspanError(f"No recording can be used. {' '.join(notes)}")
    table = pd.DataFrame(rows, columns=UTTERANCES)
    return Scores.of(table, list(dict.fromkeys(notes)), {"audio": corpus.name}).announced()
