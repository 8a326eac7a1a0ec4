"""Telling channels from repetitions, where an array could have them either way round."""

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.neural.sequences import Responses
from earspan.errors import EarspanError

CLEARLY = 10  # times as unlike as the other axis, and as noise would make them
ALIKE = 3  # times as unlike as noise would make them, at most
SWAPPED = {"channel": "repetition", "repetition": "channel"}
MANY_REPETITIONS = 16
MOST_COMPARED = 16  # along either axis


def check_axes(responses: Responses, usual: tuple[str, ...]) -> None:
    """Repetitions are alike but for noise, and channels each have a character of their own."""
    arrays = [each.values for each in responses.values()]
    repetitions, _, channels = arrays[0].shape
    if len({len(each) for each in arrays}) > 1 or repetitions < 2:
        return
    if channels == 1 and repetitions < MANY_REPETITIONS:
        return
    some = [each[:MOST_COMPARED, :, :MOST_COMPARED] for each in arrays]
    first = _unlikeness(some)
    last = _unlikeness([each.swapaxes(0, 2) for each in some]) if channels > 1 else 1
    if first > CLEARLY * max(last, 1) and (repetitions > channels or last < ALIKE):
        raise EarspanError(
            f"The responses are read as {repetitions} repetitions of {channels} channels. But "
            "those repetitions differ as channels do, and the channels are alike. Name the axes, "
            f"as in axes={[*map(SWAPPED.get, usual, usual)]}, or give axes={[*usual]} if "
            "the order is right."
        )


def _unlikeness(arrays: list[NDArray[np.float32]]) -> float:
    """How far the entries of the first axis differ alike in every sequence: an F ratio."""
    ratios = []
    for by_sequence in zip(*map(_traits, arrays), strict=True):
        traits = np.array(by_sequence)
        if traits.shape[1] > 1:
            traits -= traits.mean(1, keepdims=True)
            lasting, passing = np.square(traits.mean(0)).mean(), traits.var(0, ddof=1).mean()
            ratios.append(len(traits) * lasting / max(passing, 1e-12))
    return float(max(ratios))


def _traits(values: NDArray[np.float32]) -> list[NDArray[np.float64]]:
    """For the first axis: each entry's smoothness, and each pair's correlation."""
    centred = np.nan_to_num(np.ma.masked_invalid(values.astype(float)).anom(1).filled(0))
    power = np.square(centred).mean(1) + 1e-300
    scaled = centred / np.sqrt(power[:, None])
    smoothness = (scaled[:, 1:] * scaled[:, :-1]).mean((1, 2))
    flat = scaled.reshape(len(scaled), -1)
    pairs = (flat @ flat.T / flat.shape[1])[np.triu_indices(len(flat), 1)]
    return [smoothness, pairs]
