"""The responses to each sequence, from whatever holds them."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from earspan.analyses.neural.options import AXES, FitOptions
from earspan.analyses.neural.reading import fieldtrip, mne_objects, spikes
from earspan.analyses.neural.reading.names import no_response, stands_for
from earspan.analyses.neural.sequences import FORM, Response, Sequence
from earspan.errors import EarspanError
from earspan.inputs.arrays import load_arrays
from earspan.inputs.folders import files_under
from earspan.results.storage import as_path

SMALL_VARIABLE = 1000  # values: one with no more, such as a sample rate, is not the response
SPARE_SECONDS = 10  # by which an array may outlast its sequence

Reader = Callable[[Sequence], Iterator[Response]]
"""Gives one or more repetitions at a time."""


def open_responses(options: FitOptions, sequences: list[Sequence]) -> Reader:
    given = options.responses
    runs = given if isinstance(given, list | tuple) else [given]
    sessions = [_session(_opened(each), options, sequences) for each in runs]
    if len({getattr(each, "subject", None) for each in sessions} - {None}) > 1:
        raise EarspanError(
            "These recordings are of several people. Give subjects, a name for each."
        )

    def read(sequence: Sequence) -> Iterator[Response]:
        found = False
        for session in sessions:
            for response in session.responses(sequence):
                found = True
                yield response
        if not found:
            raise no_response(sequence, [label for each in sessions for label in each.labels])

    return read


class _ByName:
    """A dict, a folder or a file with an entry for each sequence."""

    def __init__(self, entries: Mapping[Any, Any], options: FitOptions) -> None:
        self.entries, self.options, self.labels = entries, options, list(entries)

    def responses(self, sequence: Sequence) -> Iterator[Response]:
        for label in self.labels:
            if stands_for(label, sequence):
                yield from self._repetitions(sequence, self.entries[label])

    def _repetitions(self, sequence: Sequence, given: Any) -> Iterator[Response]:
        given = _opened(given)
        if isinstance(given, np.ndarray) and given.dtype == object:
            given = given.tolist()
        if fieldtrip.is_fieldtrip(given):
            yield from fieldtrip.trials(given)
        elif isinstance(given, Mapping):
            yield from self._repetitions(sequence, _only_large_variable(sequence.name, given))
        elif mne_objects.is_mne(given):
            response = mne_objects.whole(given)
            yield _not_too_long(
                sequence, response._replace(start=response.start or self.options.start)
            )
        elif self.options.rate is None and spikes.are_spike_times(given):
            yield from (spikes.counted(sequence, units) for units in given if len(units))
        elif isinstance(given, list | tuple):
            for each in given:
                if each is not None and getattr(each, "size", None) != 0:
                    yield from self._repetitions(sequence, _as_array(each))
        else:
            yield _from_array(sequence, given, self.options)


def _opened(source: Any) -> Any:
    if not isinstance(source, str | os.PathLike):
        return source
    path = as_path(source)
    if path.is_dir():
        files = files_under(path, (".npy", ".mat"))
        if len({file.stem.lower() for file in files}) < len(files):
            raise EarspanError(
                f"Two files in {path} have the same name. Give one subject's folder."
            )
        return {file.stem: file for file in files}
    if path.suffix.lower() in spikes.SUFFIXES:
        return spikes.Session(path)
    if path.suffix.lower() in mne_objects.SUFFIXES:
        return mne_objects.read_file(path)
    return load_arrays(path)


def _session(source: Any, options: FitOptions, sequences: list[Sequence]) -> Any:
    """What holds all the sequences: it has their `labels`, and gives each one's `responses`."""
    if isinstance(source, spikes.Session):
        return source
    if isinstance(source, pd.DataFrame):
        return spikes.Session(source)
    if mne_objects.is_mne(source):
        return mne_objects.Session(source, sequences, options.start)
    if not isinstance(source, Mapping):
        raise EarspanError(
            "responses must be a dict by the WAV files' stems, a folder of .npy or .mat files with "
            "those names, one .npz or .mat file with those variables, an MNE recording, FieldTrip "
            "trials, or a table of spikes."
        )
    structures = [each for each in (source, *source.values()) if fieldtrip.is_fieldtrip(each)]
    return fieldtrip.Session(structures[0]) if len(structures) == 1 else _ByName(source, options)


def _only_large_variable(name: str, variables: Mapping[str, Any]) -> Any:
    def holds_responses(value: Any) -> bool:
        if isinstance(value, list):
            return any(map(holds_responses, value))
        return fieldtrip.is_fieldtrip(value) or getattr(value, "size", 0) > SMALL_VARIABLE

    large = list(filter(holds_responses, variables.values()))
    if len(large) != 1:
        raise EarspanError(f"The file for {name} must hold one array of {FORM}: {list(variables)}.")
    return large[0]


def _as_array(given: Any) -> Any:
    """Nested lists of numbers are one repetition."""
    try:
        return np.array(given) if isinstance(given, list | tuple) else given
    except ValueError:
        raise EarspanError(
            "A repetition has rows of several lengths. If they are spike times, leave rate out."
        ) from None


def _from_array(sequence: Sequence, given: Any, options: FitOptions) -> Response:
    if options.rate is None:
        raise EarspanError("Give the responses' rate, in Hz, with --rate (rate= in Python).")
    values = np.ma.filled(given.astype(float), np.nan) if np.ma.isMA(given) else np.asarray(given)
    axes = [each for each in options.axes or AXES if values.ndim == 3 or each != "repetition"]
    if values.ndim != len(axes) or values.dtype.kind not in "fiub" or not values.size:
        raise EarspanError(
            f"{sequence.name} must be real numbers as {FORM}, not {values.dtype} {values.shape}."
        )
    shape, values = values.shape, values.transpose([axes.index(x) for x in AXES if x in axes])
    response = Response(values if values.ndim == 3 else values[None], options.rate, options.start)
    end, expected = response.times[-1] + 1 / options.rate, sequence.seconds
    if values.shape[-2] < max(shape) and end < 0.9 * expected:
        raise EarspanError(
            f"{sequence.name} has the shape {shape}. It must be {FORM}, or [time, channel]. "
            "For another order, give axes."
        )
    return _not_too_long(sequence, response)


def _not_too_long(sequence: Sequence, response: Response) -> Response:
    """One repetition among several may be too short, since it may have been stopped."""
    if response.times[-1] >= sequence.seconds + min(SPARE_SECONDS, sequence.seconds / 4):
        raise wrong_length(sequence, response)
    return response


def wrong_length(sequence: Sequence, response: Response) -> EarspanError:
    return EarspanError(
        f"The sequence {sequence.name} lasts {sequence.seconds:.4g} s, but its response of shape "
        f"{response.values.shape} ends at {response.times[-1] + 1 / response.sample_rate:.4g} s at "
        f"{response.sample_rate:g} Hz. Check the rate, and that the axes are {FORM}."
    )
