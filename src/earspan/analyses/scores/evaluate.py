"""`evaluate`: word, character and phone error rates."""

from functools import cache
from typing import Any

import pandas as pd

from earspan.analyses.scores.options import ScoringOptions
from earspan.analyses.scores.result import UTTERANCES, Scores
from earspan.errors import EarspanError, as_tuple, readable
from earspan.inputs.corpus.corpus import load_corpus
from earspan.inputs.corpus.normalising import Normaliser, is_unspaced
from earspan.inputs.corpus.references import References, check_phone_options, references
from earspan.inputs.corpus.scoring import errors, folded, is_arpabet
from earspan.models.loading import model_of
from earspan.options import function_of, stretch_factors
from earspan.progress import progress_bar
from earspan.runtime.devices import choose_device, running
from earspan.runtime.transcribing import recogniser_of, speaking, transcribe
from earspan.runtime.utterances import utterance_runner


@function_of(ScoringOptions)
def evaluate(options: ScoringOptions) -> Scores:
    """Score a recogniser's greedy output against what was said."""
    sources, factors = as_tuple(options.model), stretch_factors(options.stretch)
    if not sources:
        raise EarspanError("There is no model to score.")
    corpus = load_corpus(options.audio, alignments=options.alignments)

    @cache
    def spoken_in(as_phones: bool) -> References:
        check_phone_options(as_phones, options.alignments, options.dictionary)
        spoken = references(corpus, phones=as_phones, dictionary=options.dictionary)
        spoken.leave_out_copies()
        return spoken

    rows: list[dict[str, Any]] = []
    notes: list[str] = []
    revisions: dict[str, str] = {}
    with progress_bar("Scoring", show=options.progress) as report:
        for source in sources:
            loaded = model_of(source)
            if loaded.name in revisions:
                raise EarspanError(f"Two of the models are named {loaded.name}.")
            revisions[loaded.name], name = loaded.revision, readable(loaded.name)
            inventory, chosen = recogniser_of(loaded).phones, choose_device(loaded, options.device)
            spoken = spoken_in(bool(inventory or options.phones))
            spoken.require_some()
            if spoken.source:
                inventory = _shared_inventory(loaded.name, inventory, spoken)
            normaliser = spoken.normaliser(options.language, verbatim=options.verbatim)
            spoken.leave_out_wordless(normaliser)
            recordings = {index: corpus.recordings[index] for index in spoken.said}
            with speaking(loaded, options.language, notes), running(loaded.whole(), chosen):
                runner = utterance_runner(loaded, chosen, recordings.values())
                for factor in factors:
                    for index, text in transcribe(runner, recordings, spoken.skipped, factor):
                        row = {"model": name, "stretch": factor, "recording": corpus.label(index)}
                        rows.append(row | _scored(spoken, index, text, normaliser, inventory))
                        report(len(rows), len(sources) * len(factors) * len(recordings))
            notes += spoken.notes()
    if not rows:
        raise EarspanError(f"No recording can be used. {' '.join(notes)}")
    table = pd.DataFrame(rows, columns=UTTERANCES)
    facts = {"audio": corpus.name, "phones_from": spoken.source} | runner.facts()
    if not spoken.source:
        facts["normaliser"] = normaliser.name
        facts["unspaced"] = int(is_unspaced(spoken.said.values()))
    facts["language"] = options.language or ""
    facts["model_revision"] = ", ".join(filter(None, revisions.values()))
    return Scores.of(table, list(dict.fromkeys(notes)), facts).announced()


def _scored(
    spoken: References, index: int, heard: str, normaliser: Normaliser, inventory: tuple[str, ...]
) -> dict[str, Any]:
    row: dict[str, Any] = {"said": spoken.said[index], "heard": heard.strip()}
    counts = errors(spoken.as_written(index), heard, normaliser, inventory)
    for metric, (wrong, tokens) in counts.items():
        row |= {f"{metric}_errors": wrong, f"{metric}_tokens": tokens}
    return row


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
