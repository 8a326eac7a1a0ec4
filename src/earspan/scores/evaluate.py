"""`evaluate`: word, character and phone error rates."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd
import torch

from earspan.audio.stretching import stretch_factors
from earspan.corpus.corpus import load_corpus
from earspan.corpus.references import References, check_phone_options, references
from earspan.corpus.scoring import errors, folded, is_arpabet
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
    phones: bool = False,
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
        phones: Take a Hugging Face model's output as phones, with spaces between them.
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
    def spoken_in(as_phones: bool) -> References:
        check_phone_options(as_phones, alignments, dictionary)
        return references(corpus, phones=as_phones, dictionary=dictionary)

    rows: list[dict[str, Any]] = []
    notes: list[str] = []
    revisions: dict[str, str] = {}
    with progress_bar("Scoring", show=progress) as report:
        for source in sources:
            loaded = source if isinstance(source, Model) else load_model(source)
            if loaded.name in revisions:
                raise EarspanError(f"Two of the models are named {loaded.name}.")
            revisions[loaded.name] = loaded.revision
            inventory, chosen = recogniser_of(loaded).phones, choose_device(loaded, device)
            spoken = spoken_in(bool(inventory or phones))
            spoken.require_some()
            if spoken.source:
                inventory = _shared_inventory(loaded.name, inventory, spoken)
            recordings = {index: corpus.recordings[index] for index in spoken.said}
            with running(loaded, chosen):
                for factor in factors:
                    for index, text in transcribe(
                        loaded, recordings, chosen, spoken.skipped, factor
                    ):
                        said, name = spoken.said[index], corpus.relative_path(index).as_posix()
                        row = {"model": loaded.name, "stretch": factor, "recording": name}
                        for rate, (wrong, count) in errors(said, text, inventory).items():
                            row |= {f"{rate}_errors": wrong, f"{rate}_tokens": count}
                        rows.append(row | {"said": said, "heard": text.strip()})
                        report(len(rows), len(sources) * len(factors) * len(recordings))
            notes += spoken.notes()
    if not rows:
        raise EarspanError(f"No recording can be used. {' '.join(notes)}")
    table = pd.DataFrame(rows, columns=UTTERANCES)
    facts = {"audio": corpus.name, "phones_from": spoken.source}
    facts["model_revision"] = ", ".join(filter(None, revisions.values()))
    return Scores.of(table, list(dict.fromkeys(notes)), facts).announced()


def _shared_inventory(name: str, inventory: tuple[str, ...], spoken: References) -> tuple[str, ...]:
    """The model's phones, or the references' if those are unknown. Refuses another alphabet."""
    said = " ".join(spoken.said.values()).split()
    inventory = inventory or tuple(set(said))
    known = set(inventory)
    if is_arpabet([*said, *known]):
        said, known = folded(said, silence=False), set(folded(known))
    if sum(phone not in known for phone in said) > len(said) / 2:
        raise EarspanError(
            f"Most phones in {spoken.source} are none that {name} writes, such as "
            f"'{min(set(said) - known)}'. Score it with the kind of phones that it was trained on."
        )
    return inventory
