"""How far windows follow the speech rate."""

import numpy as np

from earspan.stats.crossings import Array
from earspan.stats.windows import Windows


def adaptation_index(window: Array, reference: Array, *, stretch: float | Array) -> Array:
    """0 is yoked to time, 1 to structure."""
    return (window / reference - 1) / (stretch - 1)


def yoking_index(adaptation: Array, *, stretch: float | Array) -> Array:
    """log(window / reference) / log(stretch), from the adaptation index. They agree at 0 and 1."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.maximum(1 + adaptation * (stretch - 1), 0)) / np.log(stretch)


def ranked_index(
    window: Array, reference: Array, *, stretch: float | Array, bounds: tuple[float, float]
) -> Array:
    """The index for medians, in which a window out of range (-inf or inf) is at the range's end.

    It is NaN if both windows are out of range.
    """
    index = adaptation_index(window.clip(*bounds), reference.clip(*bounds), stretch=stretch)
    return np.where(np.isinf(window) & np.isinf(reference), np.nan, index)


def adaptation(windows: Windows, natural: Windows, *, stretch: float) -> tuple[Array, Array, Array]:
    """Each unit's index, and the two ends of its 95% interval.

    Both stretch factors heard the same moments, and the interval credits the noise so shared.
    """
    if stretch == 1:
        missing = np.full_like(natural.window, np.nan)
        return missing, missing, missing
    shared = np.einsum("gdu,gdu->u", windows.influence, natural.influence).clip(-1, 1)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        one, other = (np.log(each.high / each.low) / 2 for each in (windows, natural))
        half_width = np.sqrt(np.maximum(one**2 + other**2 - 2 * shared * one * other, 0))
        half_width[np.isinf(one + other)] = np.inf
        ends = windows.window * np.exp([-half_width, half_width])
    low, high = np.sort(adaptation_index(ends, natural.window, stretch=stretch), axis=0)
    return adaptation_index(windows.window, natural.window, stretch=stretch), low, high
