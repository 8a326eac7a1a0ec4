"""What the words in tables mean. The terminal and the report both explain from here."""

import re
from collections.abc import Iterable

import pandas as pd

TERMS = {
    "unit": "One number that a layer gives for every frame, such as one neuron's output.",
    "frame": "One moment of a layer's output. The time from one to the next is its hop.",
    "head": "One of the parallel attentions in a layer. 2.5 is layer 2, head 5, counting from 0.",
    "shipped": "The list of heads that came with the model.",
    "teacher-forced": "The decoder was given the true transcript, and not its own guesses.",
    "segment": "A short piece of sound, which is played twice between different neighbours.",
    "window": "How long a stretch of sound a unit draws on: the shortest segment to which it "
    "responds much the same, whatever sound comes before and after.",
    "quartiles": "The middle half of the units lie between these two values.",
    "one unit's interval": "How well a typical unit is known. The median is known better.",
    "plateau": "How alike a unit's responses are for the longest segments, where 1 is identical. "
    "Well under 1, it depends on sound outside even those.",
    "reach": "How far back and ahead of its own time a unit draws on the sound.",
    "stretch": "How much longer the speech was made. 1.5 is slower, and 0.8 is faster.",
    "adaptation": "0 if a window keeps its length when speech is stretched, and 1 if it stretches "
    "with it.",
    "yoking": "The same idea as adaptation, on a logarithmic scale: 0 follows the clock, and 1 the "
    "speech.",
    "outlying frames": "Moments at which a whole layer is far larger than usual, often pauses.",
    "as a whole": "The window of all a layer's units together. No mixing of them by a rotation "
    "changes it.",
    "direction": "A weighted sum of a layer's units, chosen to depend little or much on context.",
    "below_range": "Shorter than the shortest that this run could measure.",
    "above_range": "Longer than the longest that this run could measure.",
    "constant": "The unit hardly varies, so it has no window.",
    "sparse": "The unit fires too rarely to be measured with this much sound.",
    "delayed": "The unit responds a second or more away from the sound. Declare the model's "
    "offset.",
    "not_finite": "The unit gave NaN or infinity.",
    "width": "The shortest span that holds 75% of a fitted window.",
    "centre": "How far in the past the middle of a fitted window lies.",
    "not_significant": "No window fits this channel better than one would fit noise.",
    "no_ceiling": "The channel lacks the repetitions that show how noisy it is.",
    "no_data": "The channel is flat, marked as bad, or not of the brain.",
    "early": "The channel responds before the sound. Check the start time.",
    "late": "The channel responds half a second or more after the sound.",
    "adjusted": "A p value that allows for how many tests were made.",
    "effect": "From -1 to 1: how much more often a unit of the second is the greater.",
    "p =": "Attention is predicted from this many earlier steps, its history.",
    "level": "A tenth of a head's weights. Level 1 has the lowest, and 10 the highest.",
    "majority": "A baseline that always gives the commoner answer.",
    "copy": "A baseline that repeats the step before.",
    "position": "A baseline that knows only where in the utterance a weight lies.",
    "states": "A baseline that sees what the model's queries and keys were made from.",
    "rows shuffled": "The same prediction with the steps in a random order. What is left needs no "
    "history.",
    "steps that matter": "The longest history that surely predicts better than one step less.",
    "look-ahead": "How much later sound a frame needs.",
    "history (ms)": "How much earlier sound a frame needs.",
    "whole input": "The layer depends on sound far ahead, so it cannot stream exactly.",
    "padding reaches": "How far from the end of an input padding changes the frames.",
    "points": "Percentage points: from 3% to 4% is one point.",
}


def terms_in(tables: Iterable[pd.DataFrame]) -> dict[str, str]:
    """Those that stand in these tables' headings or cells, with their meanings."""
    cells = (cell for table in tables for cell in (*table.columns, *table.to_numpy().ravel()))
    text = "\n".join(dict.fromkeys(map(str, cells)))
    return {
        term: meaning
        for term, meaning in TERMS.items()
        if re.search(rf"(?<![\w.]){re.escape(term)}(?![\w.])", text)
    }
