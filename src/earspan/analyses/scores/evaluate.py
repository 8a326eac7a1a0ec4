"""`evaluate`: word, character and phone error rates."""

from functools import cache
from typing import Any

import pandas as pd

from earspan.analyses.scores.options import ScoringOptions
from earspan.analyses.scores.result import UTTERANCES, Scores
from earspan.errors import EarspanError, as_tuple
from earspan.inputs.corpus.corpus import load_corpus
from earspan.inputs.corpus.references import References, check_phone_options, references
from earspan.inputs.corpus.scoring import errors, folded, is_arpabet
from earspan.models.loading import model_of
from earspan.options import function_of, stretch_factors
from earspan.progress import progress_bar
from earspan.runtime.devices import choose_device, running
from earspan.runtime.transcribing import recogniser_of, transcribe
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
        return references(corpus, phones=as_phones, dictionary=options.dictionary)

    rows: list[dict[str, Any]] = []
    notes: list[str] = []
    revisions: dict[str, str] = {}
    with progress_bar("Scoring", show=options.progress) as report:
        for source in sources:
            loaded = model_of(source)
            if loaded.name in revisions:
                raise EarspanError(f"Two of the models are named {loaded.name}.")
            revisions[loaded.name] = loaded.revision
            inventory, chosen = recogniser_of(loaded).phones, choose_device(loaded, options.device)
            spoken = spoken_in(bool(inventory or options.phones))
            spoken.require_some()
            if spoken.source:
                inventory = _shared_inventory(loaded.name, inventory, spoken)
            recordings = {index: corpus.recordings[index] for index in spoken.said}
            with running(loaded.whole(), chosen):
                runner = utterance_runner(loaded, chosen, recordings.values())
                for factor in factors:
                    for index, text in transcribe(runner, recordings, spoken.skipped, factor):
                        said, name = spoken.said[index], corpus.relative_path(index).as_posix()
                        row = {"model": loaded.name, "stretch": factor, "recording": name}
                        for metric, (wrong, count) in errors(said, text, inventory).items():
                            row |= {f"{metric}_errors": wrong, f"{metric}_tokens": count}
                        rows.append(row | {"said": said, "heard": text.strip()})
                        report(len(rows), len(sources) * len(factors) * len(recordings))
            notes += spoken.notes()
    if not rows:
        raise EarspanError(f"No recording can be used. {' '.join(notes)}")
    table = pd.DataFrame(rows, columns=UTTERANCES)
    facts = {"audio": corpus.name, "phones_from": spoken.source} | runner.facts()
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
