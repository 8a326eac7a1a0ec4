"""FieldTrip's structure of trials."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from earspan.analyses.neural.reading.names import stands_for
from earspan.analyses.neural.sequences import Response, Sequence
from earspan.errors import EarspanError


def is_fieldtrip(value: object) -> bool:
    return isinstance(value, Mapping) and {"trial", "time", "label"} <= set(value)


def trials(data: Mapping[str, Any]) -> list[Response]:
    """Each trial as one repetition."""
    labels = [data["label"]] if isinstance(data["label"], str) else list(data["label"])
    responses = []
    for trial, time in zip(data["trial"], data["time"], strict=False):
        values, times = np.asarray(trial), np.ravel(time)
        if values.shape != (len(labels), len(times)) or len(times) < 2:
            raise EarspanError(
                "FieldTrip data must be raw trials: a cell array of channel x time, with a label "
                "for each channel and a time for each sample."
            )
        sample_rate = round(float((len(times) - 1) / (times[-1] - times[0])), 6)
        responses.append(Response(values.T[None], sample_rate, round(float(times[0]), 9), labels))
    return responses


class Session:
    """Trials of many sequences, whose trigger codes are the first column of `trialinfo`."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self.trials = trials(data)
        if np.shape(data.get("trialinfo", []))[:1] != (len(self.trials),):
            raise EarspanError(
                "FieldTrip data of all sequences need trialinfo, with each trial's trigger from "
                "events.tsv in its first column."
            )
        self.labels = np.reshape(data["trialinfo"], (len(self.trials), -1))[:, 0].tolist()

    def responses(self, sequence: Sequence) -> Iterator[Response]:
        pairs = zip(self.labels, self.trials, strict=True)
        return (trial for label, trial in pairs if stands_for(label, sequence))
