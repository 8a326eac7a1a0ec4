"""A test of two groups' widths, for areas of one experiment and for runs that are compared."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from earspan.stats.medians import Difference
from earspan.stats.subjects import subject_difference

WIDTH_ERROR = 0.03  # the relative deviation that the formula leaves in a width, with any data
RAMP_ERROR = 0.12  # and more, in a window that is as short as the crossfade


def width_error(width_ms: Any, crossfade: float) -> Any:
    """A feature of the sound seldom follows the ramps exactly, and short windows feel that."""
    return np.hypot(WIDTH_ERROR, RAMP_ERROR * np.minimum(1000 * crossfade / width_ms, 1.5) ** 2)


class Group(NamedTuple):
    """The channels of one area, or the units of one layer, that have a window."""

    widths: "pd.Series[float]"
    """In ms and within the range, by subject. The subject is "" where none was named."""
    stimulus_error: float
    """The deviation of its median's logarithm. NaN for a model, which has no subjects."""

    @property
    def logarithms(self) -> "pd.Series[float] | float":
        """Each subject's median, or a model's one."""
        medians = self.widths.map(np.log).groupby(level=0).median()
        return float(medians.iloc[0]) if np.isnan(self.stimulus_error) else medians

    @property
    def typical_ms(self) -> float:
        """The geometric mean of the subjects' medians."""
        return float(np.exp(np.mean(self.logarithms)))


def width_difference(first: Group, second: Group) -> Difference:
    """The second's typical width less the first's, in ms. The test is of their ratio."""
    shared = np.sqrt(
        np.nansum(np.square([first.stimulus_error, second.stimulus_error, WIDTH_ERROR]))
    )
    *ratios, p = subject_difference(first.logarithms, second.logarithms, float(shared))
    difference, low, high = (first.typical_ms * np.expm1(ratios)).tolist()
    return Difference(difference, low, high, p)
