"""How far the starts of tokens are from the boundaries between aligned words."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.inputs.corpus.alignments import Word
from earspan.inputs.corpus.text import words_of


class Boundaries(NamedTuple):
    """Those of one utterance. Each is [boundary], and times are in seconds."""

    steps: NDArray[np.intp]
    """That write the first token of the later word."""
    earliest: NDArray[np.float64]
    """The end of the earlier word. Any time in a pause between the two is right."""
    latest: NDArray[np.float64]

    @classmethod
    def between(cls, tokens: Sequence[str], words: Sequence[Word]) -> "Boundaries":
        """Where two neighbours are the same words in the tokens and in the alignment."""
        firsts = [step for step, token in enumerate(tokens) if not step or token.startswith(" ")]
        spans = pairwise([*firsts, len(tokens)])
        written = ["".join(words_of("".join(tokens[first:stop]))) for first, stop in spans]
        spoken = ["".join(words_of(word.label)) for word in words]
        runs = SequenceMatcher(None, written, spoken, autojunk=False).get_matching_blocks()
        rows = [
            (firsts[run.a + n], words[run.b + n - 1].end, words[run.b + n].start)
            for run in runs
            for n in range(1, run.size)
        ]
        steps, earliest, latest = np.reshape(rows, (-1, 3)).T
        return cls(steps.astype(np.intp), earliest, latest)

    def errors(self, starts: NDArray[np.float64]) -> NDArray[np.float64]:
        """In seconds, from the times [..., step] at which tokens start."""
        times = starts[..., self.steps]
        return np.maximum(np.maximum(self.earliest - times, times - self.latest), 0)
