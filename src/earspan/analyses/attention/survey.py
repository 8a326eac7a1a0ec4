"""The survey of a model's heads: a short screen of each, and a full study of the telling ones."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from earspan.analyses.attention.examples import held_out
from earspan.analyses.attention.growers import Growers
from earspan.analyses.attention.maps import Head, Maps, Matrix
from earspan.analyses.attention.options import FEWEST_UTTERANCES
from earspan.analyses.attention.states import States
from earspan.analyses.attention.study import Plan, Split, Study, Tables
from earspan.analyses.attention.verdicts import PAPER_STEPS
from earspan.errors import EarspanError

log = logging.getLogger(__name__)

TELLING_HEADS = 3
SCREEN_CELLS, SCREEN_TREES = 30_000, 25
ROUGH_UNDER = 10  # held-out utterances
EXAMPLE_SIZE = 200  # the most steps and frames of a map that the result keeps

# For the progress bar, which counts the forests of a full study.
SCREEN_FOREST_COST = 1 / 15
SCREEN_FORESTS = 4  # two values of p, position and states
FORESTS_BESIDE_HISTORY = 7  # position and states, three for the top level and two for influence


@dataclass(frozen=True)
class Survey:
    tables: Tables
    """With the rows of all heads."""
    example_maps: dict[str, xr.Variable]
    facts: dict[str, Any]
    notes: list[str]


def split_utterances(maps: Maps, plan: Plan, notes: list[str]) -> Split:
    """Hold out some utterances. If there are too few, the error repeats `notes`, which say why."""
    utterances = np.array(maps.utterances)
    long_enough = utterances[np.array(maps.steps) > plan.history[-1]]
    count = len(set(long_enough))
    if count < FEWEST_UTTERANCES:
        raise EarspanError(
            f"A split by utterance needs at least {FEWEST_UTTERANCES} with more than "
            f"{plan.history[-1]} steps, and {count} of {len(utterances)} have that many. Give "
            f"more utterances, or a shorter history. {' '.join(notes)}".strip()
        )
    chosen = held_out(long_enough, np.random.default_rng(plan.seed))
    return Split(utterances, tested=np.isin(utterances, chosen))


def survey_heads(
    maps: Maps,
    split: Split,
    plan: Plan,
    asked: list[Head],
    growers: Growers,
    report: Callable[[float, float], None],
) -> Survey:
    """Study the heads that were asked for, or else the most telling, and screen the others."""
    overview_steps = min(plan.history, key=lambda steps: abs(steps - PAPER_STEPS))
    screen_plan = Plan(
        history=tuple(sorted({plan.history[0], overview_steps})),
        cells=min(plan.cells, SCREEN_CELLS),
        trees=SCREEN_TREES,
        level_trees=SCREEN_TREES,
        as_published=False,
        seed=plan.seed,
    )
    chosen = _chosen_beforehand(maps.heads, asked)
    to_screen = [head for head in maps.heads if head not in chosen]
    if chosen and plan.as_published:
        to_screen = []

    done = 0.0
    expected = len(to_screen) * SCREEN_FORESTS * SCREEN_FOREST_COST
    expected += (len(chosen) or TELLING_HEADS) * (len(plan.history) + FORESTS_BESIDE_HISTORY)

    @lru_cache(maxsize=1)  # heads come layer by layer
    def states(layer: int) -> States | None:
        return States.of(maps, layer, split.tested) if maps.has_states(layer) else None

    def study(head: Head, size: Plan, forest_cost: float) -> Study:
        def advance(forests: int) -> None:
            nonlocal done
            done += forests * forest_cost
            report(min(done, expected), expected)

        return Study(
            head,
            maps.weights(head),
            split=split,
            states=states(head.layer),
            plan=size,
            growers=growers,
            advance=advance,
        )

    screened = {head: study(head, screen_plan, SCREEN_FOREST_COST).screen() for head in to_screen}
    chosen = chosen or _most_telling(screened)
    studied = {head: study(head, plan, forest_cost=1).full() for head in chosen}
    report(expected, expected)
    # The screen is not in the published protocol, so its rows must not stand among those.
    by_head = studied if plan.as_published else screened | studied

    notes, held_out_count = [], len(set(split.utterances[split.tested]))
    if held_out_count < ROUGH_UNDER and not plan.as_published:
        notes.append(f"Only {held_out_count} utterances are held out, so intervals are rough.")
    if len(by_head) > len(chosen) and maps.has_states(chosen[0].layer):
        notes.append(
            "Screened heads have small forests, which cost the states more than the history. "
            "Compare those two only in the heads that were studied in full."
        )
    facts = {
        "utterances": len(set(split.utterances)),
        "held_out": held_out_count,
        "order": json.dumps([list(head) for head in chosen]),
        "overview_steps": overview_steps,
    }
    return Survey(_stacked(by_head), _example_maps(maps, chosen, split, plan), facts, notes)


def _chosen_beforehand(heads: list[Head], asked: list[Head]) -> list[Head]:
    """The heads to study in full, or none if the screen must choose them."""
    if asked:
        log.info("Studying %s in full, as asked.", ", ".join(map(str, asked)))
        return asked
    if len(heads) <= TELLING_HEADS:
        log.info("Studying every head in full, since there are only %d.", len(heads))
        return heads
    log.info("Screening all %d heads for the %d most telling.", len(heads), TELLING_HEADS)
    return []


def _most_telling(screened: dict[Head, Tables]) -> list[Head]:
    """The heads whose history gains most over majority, copying and position."""
    gains = {}
    for head, tables in screened.items():
        accuracy = tables["row"].groupby("features").accuracy.max()
        gains[head] = accuracy["history"] - accuracy[["majority", "copy", "position"]].max()
    chosen = sorted(gains, key=lambda head: -gains[head])[:TELLING_HEADS]
    for head in chosen:
        log.info(
            "Studying %s in full: its history gains %.1f points over majority, copying and "
            "position.",
            head,
            100 * gains[head],
        )
    return chosen


def _stacked(by_head: dict[Head, Tables]) -> Tables:
    """Each table with the rows of all heads, and with columns for the layer and head in front."""
    parts = defaultdict(list)
    for head in sorted(by_head):
        for name, table in by_head[head].items():
            parts[name].append(pd.DataFrame(head._asdict() | dict(table.reset_index(drop=True))))
    return {name: pd.concat(tables) for name, tables in parts.items()}


def _example_maps(
    maps: Maps, heads: list[Head], split: Split, plan: Plan
) -> dict[str, xr.Variable]:
    """Each head's maps of two held-out utterances, a third and two thirds up the lengths."""
    candidates = np.flatnonzero(split.tested & (np.array(maps.steps) > plan.history[-1]))
    by_length = sorted(candidates, key=lambda index: maps.steps[index])
    shown = [by_length[len(by_length) * thirds // 3] for thirds in (1, 2)]
    examples = {}
    for head in heads:
        matrices = maps.weights(head)
        for number, index in enumerate(shown):
            name = f"map_{head.layer}_{head.head}_{number}"
            examples[name] = xr.Variable(
                dims=(f"{name}_step", f"{name}_frame"),
                data=_shrunk(matrices[index]),
                attrs={"name": maps.names[index], "shape": matrices[index].shape},
            )
    return examples


def _shrunk(matrix: Matrix) -> Matrix:
    """At most `EXAMPLE_SIZE` along each axis, by maxima, which keep a thin ridge in view."""
    for axis, size in enumerate(matrix.shape):
        starts = range(0, size, math.ceil(size / EXAMPLE_SIZE))
        matrix = np.fmax.reduceat(matrix, starts, axis)
    return matrix
