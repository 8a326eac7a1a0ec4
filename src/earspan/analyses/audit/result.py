"""The result of `audit_streaming`."""

import json
import math
from typing import Any

import pandas as pd

from earspan.errors import check_number
from earspan.results.result import Result, number

SLACK_MS = 1e-6  # far less than a sample


class Audit(Result):
    """How far ahead and back each module hears, in ms from a frame's time stamp."""

    kind, rows_file = "audit", "audit.csv"

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.dataset.attrs["settings"])

    @property
    def look_ahead_ms(self) -> float:
        """Of the output, at its worst frame. Infinite if there is no bound within the span."""
        return float(self._outputs.look_ahead_ms.max())

    @property
    def history_ms(self) -> float:
        """Of the output, at its worst frame. Infinite if there is no bound within the span."""
        return float(self._outputs.history_ms.max())

    @property
    def period_ms(self) -> float:
        """After how long the worst frame comes again, in a model that works in chunks. Else NaN."""
        return float(self.dataset.attrs["period_ms"])

    @property
    def leak(self) -> float:
        """The worst frame's part from past the budget, as a share of the output's deviation."""
        return float(self.dataset.attrs["leak"])

    @property
    def overlap_ms(self) -> tuple[float, float]:
        """What a chunk without state needs before and after it. NaN if no overlap is exact."""
        before, after, _ = map(float, self.dataset.attrs["overlap_ms"])
        return before, after

    @property
    def differs_from_frame(self) -> int | None:
        """The first frame that differs from the `offline` form's, or None."""
        frame = self.dataset.attrs.get("offline", [math.nan])[0]
        return None if math.isnan(frame) else int(frame)

    @property
    def passes(self) -> bool:
        """Whether the output keeps any `max_look_ahead`, and equals any `offline` form."""
        return not self._over_budget and self.differs_from_frame is None

    def first_over(self, seconds: float) -> str | None:
        """The innermost module that first looks more than `seconds` ahead, or None."""
        check_number("The look-ahead (seconds)", seconds, -30, 30)
        return self._first(self.table().look_ahead_ms > 1000 * seconds + SLACK_MS)

    def to_dataframe(self) -> pd.DataFrame:
        """`layer, look_ahead_ms, history_ms` and more for every module, in the order of running."""
        return self.table()

    def summary(self) -> pd.DataFrame:
        """The outputs, and the modules at which anything changes."""
        table = self.table().dropna(subset="look_ahead_ms")
        shown = table.filter(like="_ms").fillna(0).assign(batch=table.batch_change > 0)
        return table[shown.ne(shown.shift()).any(axis=1) | table.is_output]

    def finding(self) -> str:
        parts = self._of_future, self._of_offline, self._of_past, self._of_neighbours
        return " ".join(sentence for part in parts for sentence in part())

    def describe(self) -> str:
        run = self.dataset.attrs
        return (
            f"What each module of {run['model']} hears, over {self.settings['span']:g} s of "
            f"{run['audio']}. Times count from a frame's stamp: frame k is at k hops"
            + (f" plus {_ms(1000 * run['offset'])}." if run["offset"] else ".")
        )

    def readable_tables(self) -> list[pd.DataFrame]:
        rows = self.summary()
        shown = {
            "layer": rows.layer,
            "look-ahead (ms)": list(map(_range, rows.least_look_ahead_ms, rows.look_ahead_ms)),
            "history (ms)": list(map(_range, rows.least_history_ms, rows.history_ms)),
            "padding reaches (ms)": [
                "all" if math.isinf(ms) else _figure(ms) for ms in rows.padding_ms
            ],
            "batch changes it": [
                number(size, ".2g") if size else "no" for size in rows.batch_change
            ],
        }
        return [pd.DataFrame(shown)]

    @property
    def _outputs(self) -> pd.DataFrame:
        return self.table().query("is_output")

    @property
    def _over_budget(self) -> bool:
        budget = self.settings["max_look_ahead"]
        return budget is not None and self.look_ahead_ms > 1000 * budget + SLACK_MS

    def _first(self, chosen: pd.Series) -> str | None:
        return next(iter(self.table().layer[chosen]), None)

    def _of_future(self) -> list[str]:
        worst, budget = self.look_ahead_ms, self.settings["max_look_ahead"]
        if worst <= SLACK_MS:
            tested = f"in {self.settings['span']:g} s, no frame of its output"
            return [f"The model is causal: {tested} hears anything past its time stamp."]
        if math.isinf(worst):
            said = [self._no_bound("look-ahead", "look_ahead_ms")]
        else:
            samples = round(worst * self.dataset.attrs["sample_rate"] / 1000, 1)
            said = [f"The output looks {_ms(worst)} ahead ({samples:,g} samples)."]
            least = self._outputs.set_index("look_ahead_ms").least_look_ahead_ms[[worst]].min()
            if least < worst:
                again = "" if math.isnan(self.period_ms) else f", every {_ms(self.period_ms)}"
                if not again and self.dataset.attrs["worst_frame"] == 0:
                    again = ", the very first"
                said.append(f"That is at its worst frame{again}; the least is {_ms(least)}.")
        if budget is not None and not self._over_budget:
            return [*said, f"That is within the budget of {_ms(1000 * budget)}."]
        limit = f"the budget of {_ms(1000 * budget)}" if budget else "its time stamp"
        first, ahead = self.first_over(budget or 0), self.table().look_ahead_ms
        said.append(f"The first module to look past {limit} is '{first}'.")
        reaching = self._first(ahead.between(1000 * (budget or 0) + SLACK_MS, worst + SLACK_MS))
        if reaching != first:
            said.append(f"It looks farther than the output, so see '{reaching}' too.")
        if self.leak:
            said.append(
                f"Sound from there on moves the output by {self.leak:.2g} of its deviation."
            )
        return said

    def _of_offline(self) -> list[str]:
        if "offline" not in self.dataset.attrs:
            return []
        frame, change, delay = self.dataset.attrs["offline"]
        if math.isnan(frame):
            return ["It equals its offline form."]
        frame_ms = self.dataset.attrs["frame_ms"]
        said = [
            f"It differs from its offline form from frame {frame:.0f} ({_ms(frame * frame_ms)}) "
            f"on, by up to {change:.2g} of the output's deviation."
        ]
        if delay:
            said.append(f"The two are equal but for a delay of {_ms(delay * frame_ms)}.")
        return said

    def _of_past(self) -> list[str]:
        before, after, step = self.dataset.attrs["overlap_ms"]
        if math.isinf(self.history_ms):
            advice = ["A stream must keep state."] if math.isfinite(self.look_ahead_ms) else []
            return [self._no_bound("history", "history_ms"), *advice]
        said = [f"It hears {_ms(max(self.history_ms, 0))} of the past."]
        if math.isnan(before):
            said.append("No overlap makes chunks exact: a frame depends on its place in the input.")
        elif math.isfinite(step):
            said.append(
                f"Without state, chunks cut at multiples of {_ms(step)} are exact with "
                f"{_ms(before)} of overlap before and {_ms(after)} after."
            )
        return said

    def _no_bound(self, side: str, column: str) -> str:
        lost = self._first(self.table()[column] == math.inf)
        return f"Its {side} has no bound within {self.settings['span']:g} s, from '{lost}' on."

    def _of_neighbours(self) -> list[str]:
        table, said = self.table(), []
        padding, batch = self._outputs.padding_ms.max(), self._outputs.batch_change.max()
        if padding > 0:
            whole = math.isinf(padding)
            part = "all of the output" if whole else f"the last {_ms(padding)}"
            first = self._first(table.padding_ms == math.inf if whole else table.padding_ms > 0)
            said.append(f"Padding changes {part}, from '{first}' on.")
        if batch > 0:
            first = self._first(table.batch_change > 0)
            said.append(f"A neighbour in the batch changes it, from '{first}' on.")
        sizes = {"padding": padding, "a batch": batch}
        if harmless := [name for name, size in sizes.items() if size == 0]:
            said.append(f"The output is the same with {' or '.join(harmless)}.")
        return said


def _figure(ms: float) -> str:
    return "-" if math.isnan(ms) else f"{round(ms, 3) + 0.0:,.10g}"


def _ms(ms: float) -> str:
    return f"{_figure(ms)} ms"


def _range(least: float, worst: float) -> str:
    if math.isinf(worst):
        return "no bound"
    return f"{_figure(least)} to {_figure(worst)}" if least < worst else _figure(worst)
