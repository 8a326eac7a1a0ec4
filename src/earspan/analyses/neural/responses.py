"""Recorded responses, from arrays, files and MNE objects, as [repetition, time, channel]."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.errors import EarspanError, check_number
from earspan.inputs.arrays import load_arrays
from earspan.inputs.audio.recordings import files_under
from earspan.results.storage import as_path

FORM = "[repetition, time, channel]"


class Response(NamedTuple):
    values: NDArray[Any]
    rate: float
    start: float
    """The time of the first sample, from the onset of the sequence."""
    channels: list[str] | None


def open_responses(source: Any, rate: float | None, start: float) -> Callable[[str], Response]:
    """Gives a function from a sequence's stem to its response."""
    if isinstance(source, str | os.PathLike):
        path = as_path(source)
        files = files_under(path, (".npy", ".mat")) if path.is_dir() else []
        if len({file.stem.lower() for file in files}) < len(files):
            raise EarspanError(
                f"Two files in {path} have the same name. Give one subject's folder."
            )
        source = {file.stem: file for file in files} if path.is_dir() else load_arrays(path)
    if not isinstance(source, Mapping):
        raise EarspanError(
            "responses must be a dict by the WAV files' stems, a folder of .npy or .mat files with "
            "those names, or one .npz or .mat file with those variables."
        )
    names = {str(name).lower().removesuffix(".wav"): name for name in source}
    return partial(_response, source, names, rate, start)


def _response(
    source: Mapping[Any, Any], names: dict[str, Any], rate: float | None, start: float, stem: str
) -> Response:
    if stem.lower() not in names:
        raise EarspanError(f"There is no response to {stem}, among {list(names.values())[:4]}.")
    given = source[names[stem.lower()]]
    if isinstance(given, str | os.PathLike):
        given = load_arrays(as_path(given))
    if isinstance(given, Mapping):
        largest = sorted(given.values(), key=np.size)
        if sum(np.size(each) > 1000 for each in largest) != 1:
            raise EarspanError(f"The file for {stem} must hold one array of {FORM}: {list(given)}.")
        given = largest[-1]
    many = isinstance(given, list | tuple)
    parts = [
        _part(stem, each, rate, start) for each in (given if many else [given]) if each is not None
    ]
    if len({(each.values.shape[2], *map(str, each[1:])) for each in parts}) != 1:
        raise EarspanError(f"{stem} needs repetitions that agree in channels, rate and start.")
    longest = max(each.values.shape[1] for each in parts)
    rows = [row for each in parts for row in each.values]
    values = np.full((len(rows), longest, rows[0].shape[1]), np.nan)
    for target, row in zip(values, rows, strict=True):
        target[: len(row)] = row
    values[np.isinf(values)] = np.nan
    return parts[0]._replace(values=values)


def _part(stem: str, given: Any, rate: float | None, start: float) -> Response:
    channels = None
    if hasattr(given, "get_data") and hasattr(given, "info"):
        if rate is not None and not np.isclose(rate, given.info["sfreq"]):
            raise EarspanError(f"{stem} is at {given.info['sfreq']:g} Hz, not at rate={rate:g}.")
        if start and given.times[0]:
            raise EarspanError(
                f"{stem} states its own start, {given.times[0]:g} s. Leave start out."
            )
        rate, start = given.info["sfreq"], start or float(given.times[0])
        channels, bad = list(given.ch_names), np.isin(given.ch_names, given.info.get("bads", []))
        raw = {"reject_by_annotation": "NaN"} if hasattr(given, "first_samp") else {}
        given = np.where(bad, np.nan, np.swapaxes(given.get_data(**raw), -1, -2))
    if rate is None:
        raise EarspanError("Give the responses' rate, in Hz, with --rate (rate= in Python).")
    check_number("rate (Hz)", rate, 10, 100_000)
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
    return Response(values if values.ndim == 3 else values[None], float(rate), start, channels)
