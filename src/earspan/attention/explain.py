"""`explain_attention`: the whole study in one call."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch
import xgboost

from earspan.attention.examples import held_out
from earspan.attention.forest import TREES
from earspan.attention.listening import Listener
from earspan.attention.maps import FEWEST_RECORDINGS, Head, Maps, Matrix
from earspan.attention.matrices import add_matrices
from earspan.attention.result import AttentionResult
from earspan.attention.states import States
from earspan.attention.study import Plan, Study
from earspan.attention.verdicts import PAPER_STEPS
from earspan.corpus.corpus import load_corpus
from earspan.corpus.references import check_phone_options
from earspan.errors import EarspanError, as_tuple, check_number, check_seed
from earspan.models.devices import choose_device
from earspan.models.model import Model, check_model
from earspan.progress import progress_bar
from earspan.storage import StrPath

SCREEN_CELLS, SCREEN_TREES, TELLING = 30_000, 25, 3
EXAMPLE_SIZE = 200  # steps and frames


def explain_attention(
    model: Any,
    audio: Any = None,
    *,
    sample_rate: int | None = None,
    history: int | Sequence[int] = range(1, 9),
    heads: str | Sequence[str | tuple[int, int]] | None = None,
    screen: bool = True,
    best: int | None = None,
    decode: bool = False,
    alignments: StrPath | None = None,
    dictionary: StrPath | None = None,
    cells: int = 200_000,
    as_published: bool = False,
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: bool = True,
) -> AttentionResult:
    """Predict whether each attention weight is high from the rows before it, beside baselines.

    Args:
        model: From `load_model` or `wrap`. Or, without audio, a list of [step, frame] matrices or
            of .npy or .npz files. Each may have axes for heads, or layers and heads, in front.
        audio: A file, a folder, a CSV manifest, an array, a list of these, or a corpus.
        sample_rate: The rate of arrays of audio, in Hz.
        history: The values of p, the number of previous rows.
        heads: Those to study in full, as (layer, head) or "layer.head", counted from 0. By
            default the three whose history gains most over majority, copying and position.
        screen: Give all other heads a short study. Only with `heads` can this be turned off.
        best: Keep this many of the best-recognised utterances.
        decode: Follow the model's own output even where there is a transcript.
        alignments: For a recogniser of phones, where to take them from if not beside the audio.
        dictionary: A pronouncing dictionary to take phones from instead.
        cells: The most cells to train a forest on, and to test it on.
        as_published: Use the paper's whole rows, padding and shuffled split.
        seed: Decides the split, the cells and the trees.
        device: Where the model runs. The forests run on the processor.
        progress: Show progress bars.
    """
    for steps in as_tuple(history) or [None]:
        check_number("Each value of history", steps, 1, 32, whole=True)
    check_number("cells", cells, 1000, 10_000_000, whole=True)
    check_seed(seed)
    if best is not None:
        check_number("best", best, FEWEST_RECORDINGS, 10**9, whole=True)
    values = tuple(sorted(set(map(int, as_tuple(history) or ()))))
    plan = Plan(values, int(cells), TREES, bool(as_published), int(seed))
    asked = _heads(heads)
    if not (screen or asked):
        raise EarspanError("Without the screen, name the heads to study.")

    with closing(Maps(asked, others=screen)) as maps:
        facts = {"model": "the given matrices", "audio": "", "attention": "attention"}
        if audio is None and not isinstance(model, Model):
            if best or decode or alignments or dictionary or device:
                raise EarspanError("best, decode, device and phones need a model and audio.")
            notes = add_matrices(maps, model, seed)
        else:
            check_model(model)
            phones = bool(model.recogniser and model.recogniser.phones)
            check_phone_options(phones, alignments, dictionary)
            corpus = load_corpus(audio, alignments=alignments, sample_rate=sample_rate)
            listener = Listener(model, corpus, choose_device(model, device), dictionary, progress)
            kind = listener.fill(maps, best=best, decode=decode, seed=seed)
            notes = listener.notes
            facts = model.facts() | {"audio": corpus.name, "attention": kind}
        if maps.masked:
            notes.append(
                "Masked cells, which are NaN or zeros outside a run of frames, are left out."
            )
        with progress_bar("Growing trees", show=progress) as report:
            tables, examples, counts = _study(maps, plan, asked, notes, report)

    if as_published:
        notes.append(
            "This is the published protocol. Padding counts as correct answers and rows of one "
            "utterance fall on both sides of the split, so accuracies are inflated. The "
            "baselines are by column too, and the rules are those of the most balanced column."
        )
    settings = json.dumps(asdict(plan) | {"best": best and int(best)})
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
    if (count := len(set(recordings[usable]))) < FEWEST_RECORDINGS:
        raise EarspanError(
            f"A split by utterance needs at least {FEWEST_RECORDINGS} with more than "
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
