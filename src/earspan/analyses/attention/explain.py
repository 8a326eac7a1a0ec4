"""`explain_attention` and `find_alignment_heads`: each study in one call."""

import json
import os
from contextlib import closing
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from earspan.analyses.attention.alignment_result import AlignmentHeads
from earspan.analyses.attention.forest import LEVEL_TREES, TREES
from earspan.analyses.attention.gallery import example_maps
from earspan.analyses.attention.growers import start_growers
from earspan.analyses.attention.heads import aligned, traits_table
from earspan.analyses.attention.listening import Listener
from earspan.analyses.attention.maps import Head, Maps
from earspan.analyses.attention.matrices import add_matrices
from earspan.analyses.attention.options import AlignmentOptions, AttentionOptions
from earspan.analyses.attention.result import AttentionResult
from earspan.analyses.attention.study import Plan
from earspan.analyses.attention.survey import split_utterances, survey_heads
from earspan.analyses.windows.result import WindowsResult
from earspan.errors import EarspanError, as_tuple
from earspan.inputs.corpus.corpus import load_corpus
from earspan.inputs.corpus.references import check_phone_options
from earspan.models.loading import model_of
from earspan.models.model import Model
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.results.opening import load_result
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
    shipped_heads: list[list[int]]


@function_of(AttentionOptions)
def explain_attention(options: AttentionOptions) -> AttentionResult:
    """Predict whether each attention weight is high from the rows before it, beside baselines."""
    history = tuple(sorted(set(as_tuple(options.history) or ())))
    plan = Plan(
        history=history,
        lags=history[-1],
        cells=options.cells,
        trees=TREES,
        level_trees=TREES if options.as_published else LEVEL_TREES,
        as_published=options.as_published,
        seed=options.seed,
    )
    asked, windows = _parse_heads(options.heads), _windows(options.windows)
    has_model = options.audio is not None or isinstance(options.model, Model)

    # The workers start first, so that a broken XGBoost shows before the model has listened.
    with (
        start_growers(torch.get_num_threads()) as growers,
        closing(Maps(asked, others=options.screen)) as maps,
    ):
        if has_model:
            source = _fill_from_model(maps, options, windows.layers if windows else [])
        else:
            source = _fill_from_arrays(maps, options)
        notes = [*source.notes, MASKED_NOTE] if maps.masked else source.notes
        split = split_utterances(maps, plan.lags, plan.seed, notes)
        timing = aligned(maps, split, source.shipped_heads) if maps.crossing else None
        traits = _beside_windows(traits_table(maps, timing.heads if timing else []), windows)
        if timing and not options.screen:  # a few heads would time the tokens by themselves
            traits = traits.drop(columns=traits.filter(regex="^(back|ahead|span)_").columns)
        with progress_bar("Growing trees", show=options.progress) as report:
            survey = survey_heads(maps, split, plan, asked, growers, report)
        shown = np.flatnonzero(split.tested & (np.array(maps.steps) > plan.lags)).tolist()
        examples = example_maps(maps, maps.heads, survey.studied, shown)

    notes = notes + survey.notes
    if options.as_published:
        notes.append(PUBLISHED_NOTE)
    facts, tables = source.facts | survey.facts, dict(survey.tables)
    facts["settings"] = json.dumps(asdict(plan) | {"best": options.best})
    facts["xgboost"] = growers.xgboost_version
    tables["head"] = tables["head"].merge(traits, on=["layer", "head"])
    if timing and options.screen:  # without it, only a few heads were there to choose from
        facts, tables["timing"] = facts | timing.facts, timing.scores
    if windows and windows.dataset.model != facts["model"]:
        notes.append(f"The windows are those of {windows.dataset.model}.")
    result = AttentionResult.of(tables.pop("row"), notes, facts, **tables)
    result.dataset.update(examples)
    return result.announced()


@function_of(AlignmentOptions)
def find_alignment_heads(options: AlignmentOptions) -> AlignmentHeads:
    """Find the heads by which a decoder's words are best timed, as Whisper's timestamps need.

    With word alignments they are chosen by their error at boundaries, and otherwise without labels.
    """
    model = model_of(options.model)
    corpus = load_corpus(
        options.audio, alignments=options.alignments, sample_rate=options.sample_rate
    )
    device = choose_device(model, options.device)
    listener = Listener(model, corpus, device, None, options.language, options.progress)
    if not listener.attends:
        raise EarspanError(f"{model.name} has no decoder that attends to the sound.")
    with closing(Maps([])) as maps:
        kind = listener.fill(
            maps, best=None, decode=False, seed=options.seed, most=options.utterances
        )
        source = _source_of(listener, kind)
        split = split_utterances(maps, 1, options.seed, source.notes)
        heads, scores, facts, notes = aligned(maps, split, source.shipped_heads)
        examples = example_maps(maps, heads, [], np.flatnonzero(split.tested).tolist())
    facts |= source.facts | {"settings": json.dumps(options.settings())}
    result = AlignmentHeads.of(pd.DataFrame(heads), source.notes + notes, facts, timing=scores)
    result.dataset.update(examples)
    return result.announced()


def _windows(given: Any) -> WindowsResult | None:
    windows = load_result(given) if isinstance(given, str | os.PathLike) else given
    if not isinstance(windows, WindowsResult | None):
        raise EarspanError("windows must be a result of measure_windows, or its folder.")
    return windows


def _beside_windows(traits: pd.DataFrame, windows: WindowsResult | None) -> pd.DataFrame:
    """With the median window of the layer that holds each head."""
    if windows is None:
        return traits
    medians = windows.summary().query("stretch == 1").set_index("layer").median_ms
    if "block" not in traits or not traits.block.isin(medians.index).any():
        raise EarspanError(
            "None of these heads lies in a layer of those windows. They must be of the same model, "
            "and if it has a decoder, give --encoder (encoder=True in Python)."
        )
    return traits.assign(window_ms=traits.block.map(medians))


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
            options.encoder,
            options.alignments,
            options.dictionary,
            options.device,
            options.language,
        ]
    ):
        raise EarspanError(
            "best, decode, encoder, alignments, dictionary, language and device need a model and "
            "audio."
        )
    notes = add_matrices(maps, options.model, options.seed)
    return _Source(
        {"model": "the given matrices", "audio": "", "attention": "attention"}, notes, []
    )


def _fill_from_model(maps: Maps, options: AttentionOptions, blocks: list[str]) -> _Source:
    model = model_of(options.model)
    writes_phones = bool(model.recogniser and model.recogniser.phones)
    check_phone_options(writes_phones, None, options.dictionary)
    corpus = load_corpus(
        options.audio, alignments=options.alignments, sample_rate=options.sample_rate
    )
    device = choose_device(model, options.device)
    how = options.dictionary, options.language, options.progress
    listener = Listener(model, corpus, device, *how, encoder=options.encoder, blocks=blocks)
    kind = listener.fill(maps, best=options.best, decode=options.decode, seed=options.seed)
    return _source_of(listener, kind)


def _source_of(listener: Listener, kind: str) -> _Source:
    model, heard = listener.model, {"audio": listener.corpus.name, "attention": kind}
    facts = model.facts() | listener.facts | heard | {"language": listener.language or ""}
    shipped = model.recogniser.shipped_heads() if model.recogniser else []
    return _Source(facts, listener.notes, shipped)
