"""The survey of a model's heads: a short screen of each, and a full study of the telling ones."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from earspan.analyses.attention.examples import held_out
from earspan.analyses.attention.growers import Growers
from earspan.analyses.attention.maps import Head, Maps
from earspan.analyses.attention.options import FEWEST_UTTERANCES
from earspan.analyses.attention.rules import Frames
from earspan.analyses.attention.states import States
from earspan.analyses.attention.study import Plan, Split, Study, Tables
from earspan.analyses.attention.verdicts import MARGIN, PAPER_STEPS, Contrasts
from earspan.errors import EarspanError

log = logging.getLogger(__name__)

TELLING_HEADS = 3
SCREEN_CELLS, SCREEN_TREES = 30_000, 25
ROUGH_UNDER = 10  # held-out utterances

# For the progress bar, which counts the forests of a full study.
SCREEN_FOREST_COST = 1 / 15
SCREEN_FORESTS = 4  # two values of p, position, and shuffled rows
FORESTS_BESIDE_HISTORY = 7  # position and states, three for the top level and two for influence


@dataclass(frozen=True)
class Survey:
    tables: Tables
    """With the rows of all heads."""
    studied: list[Head]
    facts: dict[str, Any]
    notes: list[str]


def split_utterances(maps: Maps, lags: int, seed: int, notes: list[str]) -> Split:
    """Hold out some utterances. If there are too few, the error repeats `notes`, which say why."""
    utterances = np.array(maps.utterances)
    long_enough = utterances[np.array(maps.steps) > lags]
    count = len(set(long_enough))
    if count < FEWEST_UTTERANCES:
        raise EarspanError(
            f"A split by utterance needs at least {FEWEST_UTTERANCES} with more than "
            f"{lags} steps, and {count} of {len(utterances)} have that many. Give "
            f"more utterances, or a shorter history. {' '.join(notes)}".strip()
        )
    chosen = held_out(long_enough, np.random.default_rng(seed))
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
        lags=plan.lags,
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
            frames=Frames(maps.frame_seconds(head.layer), are_steps=not maps.crossing),
            split=split,
            # The states need far more cells and trees than the screen has.
            states=states(head.layer) if size is plan else None,
            plan=size,
            growers=growers,
            advance=advance,
        )

    screened = {head: study(head, screen_plan, SCREEN_FOREST_COST).screen() for head in to_screen}
    notes: list[str] = []
    chosen = chosen or _most_telling(screened, notes)
    studied = {head: study(head, plan, forest_cost=1).full() for head in chosen}
    report(expected, expected)
    # The screen is not in the published protocol, so its rows must not stand among those.
    by_head = studied if plan.as_published else screened | studied

    held_out_count = len(set(split.utterances[split.tested]))
    if held_out_count < ROUGH_UNDER and not plan.as_published:
        notes.append(f"Only {held_out_count} utterances are held out, so intervals are rough.")
    facts = {
        "utterances": len(set(split.utterances)),
        "held_out": held_out_count,
        "order": json.dumps([list(head) for head in chosen]),
        "overview_steps": overview_steps,
    }
    return Survey(_stacked(by_head), chosen, facts, notes)


def _chosen_beforehand(heads: list[Head], asked: list[Head]) -> list[Head]:
    """The heads to study in full, or none if the screen must choose them."""
    if asked:
        log.info("Studying %s in full, as asked.", ", ".join(map(str, asked)))
        return asked
    if len(heads) == 1:
        return heads
    log.info("Screening all %d heads for the %d most telling.", len(heads), TELLING_HEADS)
    return []


def _most_telling(screened: dict[Head, Tables], notes: list[str]) -> list[Head]:
    """The heads in which the order of rows surely adds to the accuracy, and adds the most."""
    gains = {head: Contrasts(tables["contrast"]).order_gain for head, tables in screened.items()}
    ranked = sorted(gains, key=lambda head: -gains[head].value)
    chosen = [head for head in ranked if gains[head].low > MARGIN][:TELLING_HEADS]
    if not chosen:
        chosen = ranked[:1]
        notes.append(
            f"In no head does the order of rows surely help, so only {chosen[0]} was studied."
        )
    for head in chosen:
        log.info("Studying %s in full: order adds %.1f points.", head, 100 * gains[head].value)
    return chosen


def _stacked(by_head: dict[Head, Tables]) -> Tables:
    """Each table with the rows of all heads, and with columns for the layer and head in front."""
    parts = defaultdict(list)
    for head in sorted(by_head):
        for name, table in by_head[head].items():
            parts[name].append(pd.DataFrame(head._asdict() | dict(table.reset_index(drop=True))))
    return {name: pd.concat(tables) for name, tables in parts.items()}
