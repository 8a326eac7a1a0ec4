"""`explain_attention`: the whole study in one call."""

import json
from contextlib import closing
from dataclasses import asdict
from typing import Any, NamedTuple

import torch

from earspan.analyses.attention.forest import LEVEL_TREES, TREES
from earspan.analyses.attention.growers import start_growers
from earspan.analyses.attention.listening import Listener
from earspan.analyses.attention.maps import Head, Maps
from earspan.analyses.attention.matrices import add_matrices
from earspan.analyses.attention.options import AttentionOptions
from earspan.analyses.attention.result import AttentionResult
from earspan.analyses.attention.study import Plan
from earspan.analyses.attention.survey import split_utterances, survey_heads
from earspan.errors import EarspanError, as_tuple
from earspan.inputs.corpus.corpus import load_corpus
from earspan.inputs.corpus.references import check_phone_options
from earspan.models.loading import model_of
from earspan.models.model import Model
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.runtime.devices import choose_device

MASKED_NOTE = "Masked cells, which are NaN or zeros outside a run of frames, are left out."
PUBLISHED_NOTE = (
    "This is the published protocol. Padding counts as correct answers and rows of one "
    "utterance fall on both sides of the split, so accuracies are inflated. The "
    "baselines are by column too, and the rules are those of the most balanced column."
)


class _Source(NamedTuple):
    """What the result says of where its maps came from."""

    facts: dict[str, Any]
    notes: list[str]


@function_of(AttentionOptions)
def explain_attention(options: AttentionOptions) -> AttentionResult:
    """Predict whether each attention weight is high from the rows before it, beside baselines."""
    plan = Plan(
        history=tuple(sorted(set(as_tuple(options.history) or ()))),
        cells=options.cells,
        trees=TREES,
        level_trees=TREES if options.as_published else LEVEL_TREES,
        as_published=options.as_published,
        seed=options.seed,
    )
    asked = _parse_heads(options.heads)
    hmodel_of = options.audio is not None or isinstance(options.model, Model)

    # The workers start first, so that a broken XGBoost shows before the model has listened.
    with (
        start_growers(torch.get_num_threads()) as growers,
        closing(Maps(asked, others=options.screen)) as maps,
    ):
        source = _fill_from_model(maps, options) if hmodel_of else _fill_from_arrays(maps, options)
        notes = [*source.notes, MASKED_NOTE] if maps.masked else source.notes
        split = split_utterances(maps, plan, notes)
        with progress_bar("Growing trees", show=options.progress) as report:
            survey = survey_heads(maps, split, plan, asked, growers, report)

    notes = notes + survey.notes
    if options.as_published:
        notes.append(PUBLISHED_NOTE)
    facts = source.facts | survey.facts
    facts["settings"] = json.dumps(asdict(plan) | {"best": options.best})
    facts["xgboost"] = growers.xgboost_version
    other_tables = {name: table for name, table in survey.tables.items() if name != "row"}
    result = AttentionResult.of(survey.tables["row"], notes, facts, **other_tables)
    result.dataset.update(survey.example_maps)
    return result.announced()


def _parse_heads(heads: Any) -> list[Head]:
    """Each head once, from 'layer.head' or (layer, head), alone or in a list."""
    given = as_tuple(heads) or ()
    is_one_pair = len(given) == 2 and all(isinstance(each, int) for each in given)
    if is_one_pair:
        given = (given,)
    try:
        pairs = [each.split(".") if isinstance(each, str) else each for each in given]
        return list(dict.fromkeys(Head(*map(int, pair)) for pair in pairs))
    except (TypeError, ValueError):
        raise EarspanError(f"A head is (layer, head) or 'layer.head', not {heads!r}.") from None


def _fill_from_arrays(maps: Maps, options: AttentionOptions) -> _Source:
    if any(
        [
            options.best,
            options.decode,
            options.alignments,
            options.dictionary,
            options.device,
            options.language,
        ]
    ):
        raise EarspanError("best, decode, language, device and phones need a model and audio.")
    notes = add_matrices(maps, options.model, options.seed)
    return _Source({"model": "the given matrices", "audio": "", "attention": "attention"}, notes)


def _fill_from_model(maps: Maps, options: AttentionOptions) -> _Source:
    model = model_of(options.model)
    writes_phones = bool(model.recogniser and model.recogniser.phones)
    check_phone_options(writes_phones, options.alignments, options.dictionary)
    corpus = load_corpus(
        options.audio, alignments=options.alignments, sample_rate=options.sample_rate
    )
    device = choose_device(model, options.device)
    listener = Listener(
        model, corpus, device, options.dictionary, options.language, options.progress
    )
    kind = listener.fill(maps, best=options.best, decode=options.decode, seed=options.seed)
    facts = model.facts() | listener.facts | {"audio": corpus.name, "attention": kind}
    facts["language"] = options.language or ""
    return _Source(facts, listener.notes)
