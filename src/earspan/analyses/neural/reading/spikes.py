"""Spike times, counted in bins."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from earspan.analyses.neural.reading.names import stands_for
from earspan.analyses.neural.sequences import MOST_CLOCK_ERROR, Response, Sequence
from earspan.errors import EarspanError
from earspan.inputs.corpus.tables import columns_among, read_table
from earspan.inputs.corpus.text import read_number

BIN = 0.005  # seconds
SUFFIXES = (".csv", ".tsv", ".txt")
COLUMNS = {
    "time": "(spike)?times?",
    "stim_file": "stimfile|stimulus|sequence|trigger",
    "repetition": "repetition|rep|trial",
    "unit": "unit|neuron|cluster(id)?|channel",
}


def are_spike_times(given: Any) -> bool:
    """Whether it is a list of repetitions, each a list of every unit's times.

    Rows of samples are all equally long, and do not all rise.
    """
    if not isinstance(given, list | tuple) or not all(isinstance(x, list | tuple) for x in given):
        return False
    trains = [times for units in given for times in units]
    if not all(np.ndim(each) == 1 for each in trains):
        return False
    return len(set(map(len, trains))) > 1 or all((np.diff(each) >= 0).all() for each in trains)


def counted(sequence: Sequence, units: Iterable[Any], names: list[str] | None = None) -> Response:
    """One repetition, from each unit's times in seconds after the sequence's onset."""
    by_unit = [np.asarray(times, float) for times in units]
    latest = max((times.max(initial=0) for times in by_unit), default=0)
    if latest > 2 * sequence.seconds + 10:
        raise EarspanError(
            f"A spike in {sequence.name} comes at {latest:g}, and the sequence lasts "
            f"{sequence.seconds:.4g} s. Give times in seconds from each sequence's onset."
        )
    # Times that were stored as whole milliseconds lie on the edges, and must all fall one way.
    edges = np.arange(0, sequence.seconds * (1 + MOST_CLOCK_ERROR), BIN) - 1e-9
    counts = np.stack([np.histogram(times, edges)[0] for times in by_unit], axis=1)
    return Response(counts[None], 1 / BIN, BIN / 2, names)


class Session:
    """A table with a row for each spike."""

    def __init__(self, source: pd.DataFrame | Path) -> None:
        if isinstance(source, Path):
            table = pd.DataFrame(row for _, row in read_table(source, COLUMNS)[1])
        else:
            places = columns_among(list(map(str, source.columns)), COLUMNS)
            table = source.iloc[:, list(places.values())].set_axis(list(places), axis=1)
        if lacking := [name for name in COLUMNS if name not in table]:
            raise EarspanError(f"A table of spikes lacks the columns {', '.join(lacking)}.")
        times = [read_number("The table of spikes", each) for each in table.time]
        self.table = table.astype(str).assign(time=times)
        self.labels = self.table.stim_file.unique().tolist()
        # By length first, so that unit 10 follows unit 9.
        self.units = sorted(self.table.unit.unique(), key=lambda name: (len(name), name))

    def responses(self, sequence: Sequence) -> Iterator[Response]:
        labels = [label for label in self.labels if stands_for(label, sequence)]
        for _, spikes in self.table[self.table.stim_file.isin(labels)].groupby("repetition"):
            by_unit = dict(list(spikes.groupby("unit").time))
            yield counted(sequence, [by_unit.get(unit, []) for unit in self.units], self.units)
