"""Brain responses, from arrays, files and MNE objects, as [repetition, time, channel]."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.errors import EarspanError, check_number
from earspan.inputs.arrays import load_arrays
from earspan.inputs.folders import files_under
from earspan.results.storage import as_path

FORM = "[repetition, time, channel]"
BRAIN_TYPES = ("ecog", "seeg", "dbs", "eeg", "csd", "mag", "grad", "hbo", "hbr")  # in MNE
SMALL_VARIABLE = 1000  # values: one with no more, such as a sample rate, is not the response


class Response(NamedTuple):
    values: NDArray[Any]
    """[repetition, time, channel], with NaN where there are no data."""
    sample_rate: float
    start: float
    """The time of the first sample, from the onset of the sequence."""
    channels: list[str] | None


def open_responses(
    source: Any, sample_rate: float | None, start: float
) -> Callable[[str], Response]:
    """Gives a function from a sequence's stem to its response."""
    if isinstance(source, str | os.PathLike):
        source = _by_stem(as_path(source))
    if not isinstance(source, Mapping):
        raise EarspanError(
            "responses must be a dict by the WAV files' stems, a folder of .npy or .mat files with "
            "those names, or one .npz or .mat file with those variables."
        )
    keys = {str(key).lower().removesuffix(".wav"): key for key in source}

    def read(stem: str) -> Response:
        if stem.lower() not in keys:
            raise EarspanError(f"There is no response to {stem}, among {list(keys.values())[:4]}.")
        given = source[keys[stem.lower()]]
        if isinstance(given, str | os.PathLike):
            given = load_arrays(as_path(given))
        if isinstance(given, Mapping):
            given = _only_large_variable(stem, given)
        if _is_cell_array(given):  # of repetitions
            given = [each for each in given.ravel() if np.size(each)]
        parts = given if isinstance(given, list | tuple) else [given]
        return _joined(
            stem, [_part(stem, each, sample_rate, start) for each in parts if each is not None]
        )

    return read


def _by_stem(path: Path) -> Any:
    """The files of a folder, or the variables of a file."""
    if not path.is_dir():
        return load_arrays(path)
    files = files_under(path, (".npy", ".mat"))
    if len({file.stem.lower() for file in files}) < len(files):
        raise EarspanError(f"Two files in {path} have the same name. Give one subject's folder.")
    return {file.stem: file for file in files}


def _only_large_variable(stem: str, variables: Mapping[str, Any]) -> Any:
    large = [
        each
        for each in variables.values()
        if np.size(each) > SMALL_VARIABLE or _is_cell_array(each)
    ]
    if len(large) != 1:
        raise EarspanError(f"The file for {stem} must hold one array of {FORM}: {list(variables)}.")
    return large[0]


def _is_cell_array(value: Any) -> bool:
    """Whether it is MATLAB's list of arrays of numbers."""
    is_list = isinstance(value, np.ndarray) and value.dtype == object
    return is_list and all(np.asarray(each).dtype.kind in "fiu" for each in value.ravel())


def _joined(stem: str, parts: list[Response]) -> Response:
    """The repetitions of all parts, with NaN after the shorter ones and for infinite values."""
    layouts = {
        (each.values.shape[2], each.sample_rate, each.start, tuple(each.channels or ()))
        for each in parts
    }
    if len(layouts) != 1:
        raise EarspanError(f"{stem} needs repetitions that agree in channels, rate and start.")
    repetitions = [repetition for each in parts for repetition in each.values]
    longest, channels = max(map(len, repetitions)), repetitions[0].shape[1]
    values = np.full((len(repetitions), longest, channels), np.nan)
    for padded, repetition in zip(values, repetitions, strict=True):
        padded[: len(repetition)] = repetition
    values[np.isinf(values)] = np.nan
    return parts[0]._replace(values=values)


def _part(stem: str, given: Any, sample_rate: float | None, start: float) -> Response:
    """One or more repetitions, from an array or an MNE object."""
    channels = None
    if hasattr(given, "get_data") and hasattr(given, "info"):
        given, sample_rate, start, channels = _from_mne(stem, given, sample_rate, start)
    if sample_rate is None:
        raise EarspanError("Give the responses' rate, in Hz, with --rate (rate= in Python).")
    check_number("rate (Hz)", sample_rate, 10, 100_000)
    if np.ma.isMaskedArray(given):
        given = np.ma.filled(given.astype(float), np.nan)
    values = np.asarray(given)
    if values.ndim not in (2, 3) or values.dtype.kind not in "fiub" or not values.size:
        raise EarspanError(
            f"{stem} must be real numbers as {FORM}, not {values.dtype} {values.shape}."
        )
    if values.ndim == 2 and values.shape[1] > values.shape[0]:
        raise EarspanError(
            f"{stem} has the shape {values.shape}. It must be {FORM}, or [time, channel]."
        )
    values = values if values.ndim == 3 else values[None]
    return Response(values, float(sample_rate), start, channels)


def _from_mne(stem: str, given: Any, sample_rate: float | None, start: float) -> Response:
    """Bad spans, and channels that are bad or no brain, become NaN. Epochs are repetitions."""
    own_sample_rate, own_start = given.info["sfreq"], float(given.times[0])
    if sample_rate is not None and not np.isclose(sample_rate, own_sample_rate):
        raise EarspanError(f"{stem} is at {own_sample_rate:g} Hz, not at rate={sample_rate:g}.")
    if start and own_start:
        raise EarspanError(f"{stem} states its own start, {own_start:g} s. Leave start out.")
    is_raw = hasattr(given, "first_samp")
    values = given.get_data(reject_by_annotation="NaN") if is_raw else given.get_data()
    # Where no channel is typed as brain, as with MNE's default of misc, the types say nothing.
    brain = np.isin(given.get_channel_types(), BRAIN_TYPES)
    bad = np.isin(given.ch_names, given.info.get("bads", [])) | (~brain & brain.any())
    values = np.where(bad, np.nan, np.swapaxes(values, -1, -2))
    return Response(values, own_sample_rate, start or own_start, list(given.ch_names))
