"""`explain_attention`: the whole study in one call."""

import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from earspan.analyses.attention.examples import held_out
from earspan.analyses.attention.forest import TREES
from earspan.analyses.attention.listening import Listener
from earspan.analyses.attention.maps import Head, Maps, Matrix
from earspan.analyses.attention.matrices import add_matrices
from earspan.analyses.attention.options import FEWEST_UTTERANCES, AttentionOptions
from earspan.analyses.attention.result import AttentionResult
from earspan.analyses.attention.states import States
from earspan.analyses.attention.study import Plan, Study
from earspan.analyses.attention.verdicts import PAPER_STEPS
from earspan.errors import EarspanError, as_tuple
from earspan.inputs.corpus.corpus import load_corpus
from earspan.inputs.corpus.references import check_phone_options
from earspan.models.model import Model, check_model
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.runtime.devices import choose_device

SCREEN_CELLS, SCREEN_TREES, TELLING = 30_000, 25, 3
EXAMPLE_SIZE = 200  # steps and frames


@function_of(AttentionOptions)
def explain_attention(options: AttentionOptions) -> AttentionResult:
    """Predict whether each attention weight is high from the rows before it, beside baselines."""
    model, values = options.model, tuple(sorted(set(as_tuple(options.history) or ())))
    plan = Plan(values, options.cells, TREES, options.as_published, options.seed)
    asked = _heads(options.heads)

    with closing(Maps(asked, others=options.screen)) as maps:
        facts = {"model": "the given matrices", "audio": "", "attention": "attention"}
        if options.audio is None and not isinstance(model, Model):
            if (
                options.best
                or options.decode
                or options.alignments
                or options.dictionary
                or options.device
            ):
                raise EarspanError("best, decode, device and phones need a model and audio.")
            notes = add_matrices(maps, model, options.seed)
        else:
            check_model(model)
            phones = bool(model.recogniser and model.recogniser.phones)
            check_phone_options(phones, options.alignments, options.dictionary)
            corpus = load_corpus(
                options.audio, alignments=options.alignments, sample_rate=options.sample_rate
            )
            listener = Listener(
                model,
                corpus,
                choose_device(model, options.device),
                options.dictionary,
                options.progress,
            )
            kind = listener.fill(maps, best=options.best, decode=options.decode, seed=options.seed)
            notes = listener.notes
            facts = model.facts() | {"audio": corpus.name, "attention": kind}
        if maps.masked:
            notes.append(
                "Masked cells, which are NaN or zeros outside a run of frames, are left out."
            )
        with progress_bar("Growing trees", show=options.progress) as report:
            tables, examples, counts = _study(maps, plan, asked, notes, report)

    if options.as_published:
        notes.append(
            "This is the published protocol. Padding counts as correct answers and rows of one "
            "utterance fall on both sides of the split, so accuracies are inflated. The "
            "baselines are by column too, and the rules are those of the most balanced column."
        )
    settings = json.dumps(asdict(plan) | {"best": options.best})
    facts |= counts | {"settings": settings, "xgboost": xgboost.__version__}
    result = AttentionResult.of(tables.pop("row"), notes, facts, **tables)
    result.dataset.update(examples)
    return result.announced()


def _heads(heads: Any) -> list[Head]:
    given = as_tuple(heads) or ()
    if len(given) == 2 and all(isinstance(each, int) for each in given):
        given = (given,)
    try:
        pairs = [each.split(".") if isinstance(each, str) else each for each in given]
        return list(dict.fromkeys(Head(*map(int, pair)) for pair in pairs))
    except (TypeError, ValueError):
        raise EarspanError(f"A head is (layer, head) or 'layer.head', not {heads!r}.") from None


def _study(
    maps: Maps,
    plan: Plan,
    asked: list[Head],
    notes: list[str],
    report: Callable[[float, float], None],
) -> tuple[dict[str, pd.DataFrame], dict[str, Any], dict[str, Any]]:
    """The tables by name, the example maps, and how many utterances there were."""
    recordings = np.array(maps.recordings)
    usable = np.array(maps.steps) > plan.history[-1]
    if (count := len(set(recordings[usable]))) < FEWEST_UTTERANCES:
        raise EarspanError(
            f"A split by utterance needs at least {FEWEST_UTTERANCES} with more than "
            f"{plan.history[-1]} steps, and {count} of {len(recordings)} have that many. Give "
            f"more utterances, or a shorter history. {' '.join(notes)}".strip()
        )
    tested = np.isin(recordings, held_out(recordings[usable], np.random.default_rng(plan.seed)))
    counts = {"utterances": len(set(recordings)), "held_out": len(set(recordings[tested]))}
    if counts["held_out"] < 10 and not plan.as_published:
        notes.append(f"Only {counts['held_out']} utterances are held out, so intervals are rough.")

    near = min(plan.history, key=lambda steps: abs(steps - PAPER_STEPS))
    short = tuple(sorted({plan.history[0], near}))
    quick = Plan(short, min(plan.cells, SCREEN_CELLS), SCREEN_TREES, False, plan.seed)
    chosen = asked or (maps.heads if len(maps.heads) <= TELLING else [])
    others = [head for head in maps.heads if head not in chosen]
    if chosen and plan.as_published:
        others = []
    expected = len(others) / 15 * 4 + (len(chosen) or TELLING) * (len(plan.history) + 7)
    work = 0.0

    @lru_cache(maxsize=1)
    def states(layer: int) -> States | None:
        return States.of(maps, layer, tested) if maps.has_states(layer) else None

    def run(head: Head, how: Plan) -> dict[str, pd.DataFrame]:
        def tick() -> None:
            nonlocal work
            work += 1 if how is plan else 1 / 15
            report(min(work, expected), expected)

        study = Study(maps.weights(head), recordings, tested, states(head.layer), how, tick)
        return study.full() if how is plan else study.screen()

    found = {head: run(head, quick) for head in others}
    chosen = chosen or sorted(found, key=lambda head: -_gain(found[head]["row"]))[:TELLING]
    # The screen is not in the published protocol, so its rows must not stand among those.
    found = ({} if plan.as_published else found) | {head: run(head, plan) for head in chosen}
    report(expected, expected)
    if len(found) > len(chosen) and maps.has_states(chosen[0].layer):
        notes.append(
            "Screened heads have small forests, which cost the states more than the history. "
            "Compare those two only in the heads that were studied in full."
        )

    parts = defaultdict(list)
    for head in sorted(found):
        for name, table in found[head].items():
            parts[name].append(pd.DataFrame(head._asdict() | dict(table.reset_index(drop=True))))
    typical = sorted(np.flatnonzero(tested & usable), key=lambda index: maps.steps[index])
    shown = [typical[len(typical) * third // 3] for third in (1, 2)]
    examples = {
        (name := f"map_{head.layer}_{head.head}_{number}"): (
            (f"{name}_step", f"{name}_frame"),
            _shrunk(matrices[index]),
            {"name": maps.names[index], "shape": matrices[index].shape},
        )
        for head in chosen
        for matrices in [maps.weights(head)]
        for number, index in enumerate(shown)
    }
    order = {"order": json.dumps([list(head) for head in chosen]), "overview_steps": near}
    return {name: pd.concat(each) for name, each in parts.items()}, examples, counts | order


def _gain(table: pd.DataFrame) -> float:
    best = table.groupby("features").accuracy.max()
    return float(best["history"] - best[["majority", "copy", "position"]].max())


def _shrunk(matrix: Matrix) -> Matrix:
    for axis, size in enumerate(matrix.shape):
        matrix = np.fmax.reduceat(matrix, range(0, size, -(-size // EXAMPLE_SIZE)), axis)
    return matrix
