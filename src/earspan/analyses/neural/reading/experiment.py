"""A whole experiment in memory, at no higher a rate than a fit can use."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.neural.options import AXES, FitOptions
from earspan.analyses.neural.reading.axes import check_axes
from earspan.analyses.neural.reading.events import read_events
from earspan.analyses.neural.reading.high_gamma import high_gamma
from earspan.analyses.neural.reading.responses import Reader, open_responses, wrong_length
from earspan.analyses.neural.reading.toolbox import D_AXES, read_toolbox
from earspan.analyses.neural.result import SHORTEST_MS
from earspan.analyses.neural.sequences import (
    MOST_CLOCK_ERROR,
    Response,
    Responses,
    Sequence,
    Stimuli,
)
from earspan.errors import EarspanError, check_number
from earspan.inputs.arrays import load_arrays
from earspan.results.storage import as_path

FINE_RATE = 200  # Hz: faster responses are averaged down to under twice this


class Experiment(NamedTuple):
    stimuli: Stimuli
    recordings: list[Responses]
    """One, or one for each subject. In single precision, about each repetition's mean."""
    owners: NDArray[np.intp]
    """[channel]: the recording that holds it."""
    channels: list[str]
    sample_rate: float
    """The lowest that any response came in."""
    start: float
    notes: list[str]
    subjects: list[str] | None = None
    """Of each channel, where each subject came as a recording of their own."""

    @property
    def repetitions(self) -> int:
        """The most that any channel has of any sequence."""
        responses = (each for recording in self.recordings for each in recording.values())
        return max(int(np.isfinite(each.values).any(1).sum(0).max()) for each in responses)

    @property
    def shortest_ms(self) -> float:
        """Sampling smooths a response, so that windows under two samples all look alike."""
        return max(2000 / self.sample_rate, SHORTEST_MS)

    def at_stretch(self, stretch: float) -> "Experiment":
        sequences = [each for each in self.stimuli.sequences if each.stretch == stretch]
        return self._replace(stimuli=self.stimuli._replace(sequences=sequences))

    def sets_alike_in(self, values: NDArray[Any]) -> list[NDArray[np.intp]]:
        """The channels that share a recording, and one of `values` [channel]."""
        keys = dict.fromkeys(zip(self.owners.tolist(), values.tolist(), strict=True))
        return [np.flatnonzero((self.owners == owner) & (values == each)) for owner, each in keys]

    def of_channels(self, channels: NDArray[np.intp], clock: float = 1.0) -> Responses:
        """Of one recording, if its true sample rate is the stated one times `clock`."""
        owner = self.owners[channels[0]]
        own = channels - self.owners.searchsorted(owner)
        responses = {x.name: self.recordings[owner][x.name] for x in self.stimuli.sequences}
        return {
            name: Response(each.values[..., own], each.sample_rate * clock, each.start / clock)
            for name, each in responses.items()
        }


def read_experiment(options: FitOptions) -> Experiment:
    """A list of recordings holds one subject's runs, unless `subjects` has a name for each."""
    field = "events" if options.responses is None else "responses"
    given, subjects = getattr(options, field), list(map(str, options.subjects or ()))
    is_list = isinstance(given, list | tuple)
    if is_list and field == "events":
        subjects = subjects or [str(number) for number in range(1, len(given) + 1)]
        if not len(given) == len(subjects) == len(set(subjects)):
            raise EarspanError("Give one of the toolbox's files, and one name, for each subject.")
    if not is_list or len(given) != len(subjects):
        return _read_recording(options)
    runs = {
        name: [x for x, s in zip(given, subjects, strict=True) if s == name] for name in subjects
    }
    sources: dict[str, Any] = {n: x[0] if field == "events" else x for n, x in runs.items()}
    return _side_by_side(
        {n: _read_recording(replace(options, **{field: x})) for n, x in sources.items()}
    )


def _side_by_side(by_subject: dict[str, Experiment]) -> Experiment:
    parts = list(by_subject.values())

    def played(part: Experiment) -> list[Any]:
        return [(each.duration, each.segments.tolist()) for each in part.stimuli.sequences]

    if any(played(each) != played(parts[0]) for each in parts):
        raise EarspanError("The subjects heard different sequences. Fit each set of them alone.")
    counts = [len(each.channels) for each in parts]
    return parts[0]._replace(
        recordings=[each.recordings[0] for each in parts],
        owners=np.repeat(np.arange(len(parts)), counts),
        channels=[name for each in parts for name in each.channels],
        sample_rate=min(each.sample_rate for each in parts),
        notes=[f"{name}: {note}" for name, each in by_subject.items() for note in each.notes],
        subjects=np.repeat(list(by_subject), counts).tolist(),
    )


def _read_recording(options: FitOptions) -> Experiment:
    stimuli, read, notes = _opened(options)
    responses: Responses = {}
    channels: list[str] = []
    sample_rates: list[float] = []
    for sequence in stimuli.sequences:
        parts = []
        for part in read(sequence):
            _check_stated(sequence, part, options)
            sample_rates.append(part.sample_rate)
            start = part.start
            parts.append(_reduced(sequence, high_gamma(part) if options.high_gamma else part))
        response = responses[sequence.name] = _joined(sequence, parts)
        names = response.channels or list(map(str, range(response.values.shape[2])))
        if channels and names != channels:
            first = stimuli.sequences[0].name
            raise EarspanError(f"{sequence.name} and {first} have different channels.")
        channels = names
    if options.axes is None and (options.responses is None or response.channels is None):
        check_axes(responses, D_AXES if options.responses is None else AXES)
    counts = {name: len(each.values) for name, each in responses.items()}
    if len(set(counts.values())) > 1:
        fewest, most = (extreme(counts, key=counts.__getitem__) for extreme in (min, max))
        notes.append(
            f"Repetitions run from {counts[fewest]} of {fewest} to {counts[most]} of {most}."
        )
    owners = np.zeros(len(channels), np.intp)
    return Experiment(stimuli, [responses], owners, channels, min(sample_rates), start, notes)


def _opened(options: FitOptions) -> tuple[Stimuli, Reader, list[str]]:
    source = options.events
    if options.responses is not None:
        path = as_path(source)
        if path.suffix.lower() == ".mat":
            raise EarspanError(f"{path} is no table of events. Give the toolbox's file alone.")
        stimuli = read_events(path / "events.tsv" if path.is_dir() else path)
        return stimuli, open_responses(options, stimuli.sequences), []
    axes = tuple(options.axes or D_AXES)
    if isinstance(source, Mapping):
        stimuli, read_one, notes = read_toolbox("the dict", source, axes)
    elif as_path(source).suffix.lower() == ".mat" or not Path(source).exists():
        stimuli, read_one, notes = read_toolbox(str(source), load_arrays(as_path(source)), axes)
    else:
        raise EarspanError(f"Give the responses too, after {source}.")
    return stimuli, lambda sequence: iter([read_one(sequence)]), notes


def _check_stated(sequence: Sequence, response: Response, options: FitOptions) -> None:
    """Data that state their own rate or start must not be given another."""
    name, rate, start = sequence.name, response.sample_rate, response.start
    check_number("rate (Hz)", rate, 10, 100_000)
    if options.rate is not None and not np.isclose(options.rate, rate):
        raise EarspanError(f"{name} is at {rate:g} Hz, not at rate={options.rate:g}.")
    if options.start and options.start != start:
        raise EarspanError(f"{name} states its own start, {start:g} s. Leave start out.")


def _reduced(sequence: Sequence, response: Response) -> Response:
    """Only while the sequence may be playing, and as means of runs of samples if they are many."""
    times, end = response.times, sequence.seconds * (1 + MOST_CLOCK_ERROR)
    first, stop = times.searchsorted([-1e-9, end])
    run = max(int(response.sample_rate / FINE_RATE + 1e-6), 1)
    count = (stop - first) // run
    values = response.values[:, first : first + count * run].astype(float)
    values = np.ma.masked_invalid(values.reshape(len(values), count, run, values.shape[2]).mean(2))
    # Single precision would lose small changes on a large offset.
    centred = values.anom(1).filled(np.nan).astype(np.float32)
    start = response.start + (first + (run - 1) / 2) / response.sample_rate
    return Response(centred, response.sample_rate / run, start, response.channels)


def _joined(sequence: Sequence, parts: Iterable[Response]) -> Response:
    """The repetitions of all parts, with NaN after the shorter ones."""
    first, *others = parts
    for other in others:
        same_channels = other.values.shape[2] == first.values.shape[2]
        same_rate = np.isclose(other.sample_rate, first.sample_rate)
        same_start = abs(other.start - first.start) < 1 / first.sample_rate
        if not (same_channels and other.channels == first.channels and same_rate and same_start):
            raise EarspanError(
                f"{sequence.name} needs repetitions that agree in channels, rate and start."
            )
    repetitions = [each for part in (first, *others) for each in part.values]
    shape = len(repetitions), max(map(len, repetitions)), first.values.shape[2]
    joined = first._replace(values=np.full(shape, np.nan, np.float32))
    for padded, repetition in zip(joined.values, repetitions, strict=True):
        padded[: len(repetition)] = repetition
    if not shape[1] or joined.times[-1] + 1 / joined.sample_rate < 0.9 * sequence.seconds:
        raise wrong_length(sequence, joined) if shape[1] else _nothing_heard(sequence)
    return joined


def _nothing_heard(sequence: Sequence) -> EarspanError:
    return EarspanError(f"The response to {sequence.name} ends before it begins. Check start.")
