"""All that is said of heads without growing a forest: which align, and what each one does."""

import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from earspan.analyses.attention.alignment import (
    BY_BOUNDARIES,
    choose_heads,
    middle_frames,
    scores_of,
)
from earspan.analyses.attention.maps import Head, Maps
from earspan.analyses.attention.study import Split
from earspan.analyses.attention.traits import traits_of

TRAIT_CELLS, FEWEST_MAPS = 1_500_000, 5  # of one head, on which its traits are measured
ENOUGH_UTTERANCES = 20  # to choose heads on


class Aligned(NamedTuple):
    heads: list[Head]
    scores: pd.DataFrame
    facts: dict[str, Any]
    notes: list[str]


def aligned(maps: Maps, split: Split, shipped: list[list[int]]) -> Aligned:
    """Heads are chosen on some utterances, and scored on those that were held out."""
    heads, basis = choose_heads(maps, np.flatnonzero(~split.tested).tolist())
    lists, theirs = {"chosen": heads}, [Head(*each) for each in shipped]
    notes = []
    if theirs and set(theirs) <= set(maps.heads):
        lists["shipped"] = theirs
    elif theirs:  # as a distilled model may, from the layers that it has lost
        notes.append("The model's own list names heads that it lacks, so it has no score.")
    if basis != BY_BOUNDARIES and any(each.words for each in maps.heard):
        notes.append("Too few aligned words matched the text for the choice to use them.")
    if (count := np.count_nonzero(~split.tested)) < ENOUGH_UTTERANCES:
        notes.append(f"A choice on {count} utterances is rough. Give 25 or more in all.")
    scores = scores_of(maps, lists, np.flatnonzero(split.tested).tolist())
    if scores["within_50ms" if scores.boundaries.any() else "length_fit"].diff().iloc[-1] > 0:
        notes.append("The model's own list scores better on the held-out utterances.")
    facts = {"alignment_heads": json.dumps(heads), "alignment_basis": basis}
    return Aligned(heads, scores, facts, notes)


def traits_table(maps: Maps, timing_heads: list[Head]) -> pd.DataFrame:
    """A row for each head. A decoder's step lies where `timing_heads` put its token."""
    first = maps.heads[0]
    sizes = np.cumsum([maps.cells(first, index) for index in range(len(maps.names))])
    sample = list(range(min(max(int(sizes.searchsorted(TRAIT_CELLS)), FEWEST_MAPS), len(sizes))))
    middles = middle_frames(maps, timing_heads, sample) if timing_heads else None
    rows = []
    for head in maps.heads:
        matrices = maps.weights(head, sample)
        own_frames = middles or [np.arange(len(each), dtype=float) for each in matrices]
        row: dict[str, Any] = traits_of(matrices, own_frames, 1000 * maps.frame_seconds(head.layer))
        if maps.blocks:  # a model's rows add up to 1 with the padding, which was cut away
            kept = np.concatenate([np.nansum(each, axis=1) for each in matrices]).mean()
            row |= {"padding_share": max(1 - float(kept), 0), "block": maps.blocks[head.layer]}
        rows.append(head._asdict() | row)
    return pd.DataFrame(rows)
