"""What one head's intervals say of the paper's claims."""

from typing import NamedTuple

import pandas as pd

from earspan.results.result import percent
from earspan.stats.ratios import UNMEASURED, Estimate

PAPER_STEPS = 4
MARGIN = 0.0025  # of accuracy: a gain under a quarter of a point does not matter
# With less, the states lose to the history for want of data.
UTTERANCES_FOR_STATES, CELLS_FOR_STATES = 100, 100_000
CLAIMS = {
    "history": "Attention follows its own history more than the model's states",
    "steps": "The last four steps matter, and earlier ones do not",
    "decay": "Influence decays with lag",
}
ORDER = ("in order", "shuffled")  # the contrast that shows what the order of rows adds
HOLDS, FAILS, OPEN, UNTESTED = "holds", "does not hold", "undecided", "not tested"


class Outcome(NamedTuple):
    verdict: str
    evidence: str
    """The differences that it rests on, in points of accuracy."""


class Contrasts:
    """One head's paired differences in accuracy."""

    def __init__(self, table: pd.DataFrame) -> None:
        rows = table[["first", "second", "difference", "low", "high"]].itertuples(index=False)
        self.between = {(first, second): Estimate(*ends) for first, second, *ends in rows}
        self.history = sorted({int(name[2:]) for name in table["first"] if name[:2] == "p="})

    def gain(self, steps: int, over: int | str) -> Estimate:
        """The gain of p = `steps` over another p or a baseline. NaN if it was not measured."""
        other = over if isinstance(over, str) else f"p={over}"
        return self.between.get((f"p={steps}", other), UNMEASURED)

    @property
    def order_gain(self) -> Estimate:
        """Of the longest history, over the same on shuffled rows. NaN if it was not measured."""
        return self.between.get(ORDER, UNMEASURED)

    def steps_that_matter(self) -> int:
        """The greatest p that surely gains on the one before it, or on the majority."""
        befores: list[int | str] = ["majority", *self.history]
        steps = zip(self.history, befores, strict=False)
        return max((p for p, before in steps if self.gain(p, before).low > MARGIN), default=0)

    def verdicts(self, utterances: int, cells: int) -> dict[str, Outcome]:
        """For each of `CLAIMS`, in a study of this size."""
        enough = utterances >= UTTERANCES_FOR_STATES and cells >= CELLS_FOR_STATES
        found = {"history": self._history(enough), "steps": self._steps(), "decay": self._decay()}
        return {claim: self._if_ordered(outcome) for claim, outcome in found.items()}

    def _if_ordered(self, outcome: Outcome) -> Outcome:
        """Any rows tell which frames are favoured throughout, which is no history."""
        gain = self.order_gain
        if outcome.verdict != HOLDS or not gain.low <= MARGIN:
            return outcome
        evidence = f"{outcome.evidence}; but over shuffled rows: {percent(*gain, '+')}"
        return Outcome(FAILS if gain.high < MARGIN else OPEN, evidence)

    def _history(self, enough: bool) -> Outcome:
        longest = self.history[-1]
        if (f"p={longest}", "states") not in self.between:
            return Outcome(UNTESTED, "there are no states")
        gain = self.gain(longest, "states")
        evidence = f"p = {longest} over the states: {percent(*gain, '+')}"
        if gain.low > 0 and not enough:
            return Outcome(OPEN, f"{evidence}; the states need more utterances or cells")
        return Outcome(_verdict(holds=gain.low > 0, fails=gain.high < 0), evidence)

    def _steps(self) -> Outcome:
        longest = self.history[-1]
        if not {PAPER_STEPS - 1, PAPER_STEPS} <= set(self.history[:-1]):
            return Outcome(UNTESTED, "it needs p = 3, 4 and a greater one")
        fourth, later = self.gain(PAPER_STEPS, PAPER_STEPS - 1), self.gain(longest, PAPER_STEPS)
        verdict = _verdict(
            holds=fourth.low > MARGIN > later.high, fails=fourth.high < MARGIN or later.low > MARGIN
        )
        evidence = (
            f"p = 4 over 3: {percent(*fourth, '+')}; p = {longest} over 4: {percent(*later, '+')}"
        )
        return Outcome(verdict, evidence)

    def _decay(self) -> Outcome:
        longest = self.history[-1]
        if longest < 2:
            return Outcome(UNTESTED, "it needs two lags")
        fall = self.between["lag 1", f"lag {longest}"]
        falls = {lag: self.between[f"lag {lag - 1}", f"lag {lag}"] for lag in range(2, longest + 1)}
        rises = [str(lag) for lag, each in falls.items() if each.high < -MARGIN]
        verdict = _verdict(holds=fall.low > MARGIN, fails=bool(rises) or fall.high < MARGIN)
        evidence = f"lag 1 over lag {longest}, less the control: {percent(*fall, '+')}"
        if rises:
            evidence += f"; it rises at lag {', '.join(rises)}"
        return Outcome(verdict, evidence)


def _verdict(*, holds: bool, fails: bool) -> str:
    return FAILS if fails else HOLDS if holds else OPEN
