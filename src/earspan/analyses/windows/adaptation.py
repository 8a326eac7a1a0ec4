"""How far windows follow the speech rate."""

import numpy as np

from earspan.analyses.windows.estimate import Array, Windows


def adaptation_index(window: Array, reference: Array, *, stretch: float | Array) -> Array:
    """0 is yoked to time, 1 to structure."""
    return (window / reference - 1) / (stretch - 1)


def adaptation(windows: Windows, natural: Windows, *, stretch: float) -> tuple[Array, Array, Array]:
    """The index and its 95% interval, which credits the noise that both rates share."""
    if stretch == 1:
        missing = np.full_like(natural.window, np.nan)
        return missing, missing, missing
    shared = np.einsum("gdu,gdu->u", windows.errors, natural.errors).clip(-1, 1)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        one, other = (np.log(each.high / each.low) / 2 for each in (windows, natural))
        reach = np.sqrt(np.maximum(one**2 + other**2 - 2 * shared * one * other, 0))
        reach[np.isinf(one + other)] = np.inf
        ends = windows.window * np.exp([-reach, reach])
    low, high = np.sort(adaptation_index(ends, natural.window, stretch=stretch), axis=0)
    return adaptation_index(windows.window, natural.window, stretch=stretch), low, high
