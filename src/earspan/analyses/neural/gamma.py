"""Gamma windows: their widths, their centres and their mass."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc, gammaincinv

Array = NDArray[np.float64]

SHAPES = np.arange(1, 6)
MASS = 0.75
SPENT = 1e-6  # of a window's mass, which is left out of its tail


class Windows(NamedTuple):
    """Each is [window]. Times are in seconds."""

    shape: Array
    width: Array
    shift: Array
    memory: Array
    """In which the passing part of the sound's feature loses all but 1/e of its correlation."""
    lasting: Array
    """The share of that feature's variance that stays the same throughout a source."""

    def at(self, chosen: NDArray[np.intp]) -> "Windows":
        return Windows(*(each[chosen] for each in self))

    def columns(self, boundary: Array) -> dict[str, Array]:
        """Those of the result's table."""
        seconds = {"width_ms": self.width, "center_ms": self.centre, "shift_ms": self.shift}
        times = {name: 1000 * each for name, each in seconds.items()}
        return times | {"shape": self.shape, "boundary": boundary}

    @property
    def scale(self) -> Array:
        return self.width / unit_width(self.shape)

    @property
    def centre(self) -> Array:
        """The median."""
        return self.shift + gammaincinv(self.shape, 0.5) * self.scale

    @property
    def end(self) -> Array:
        return self.shift + gammaincinv(self.shape, 1 - SPENT) * self.scale

    def mass_before(self, times: Array) -> Array:
        """[time, window]."""
        return gammainc(self.shape, (times[:, None] - self.shift).clip(0) / self.scale)


def unit_width(shapes: Array) -> Array:
    """The shortest interval that holds 75% of a Gamma density of each shape and a scale of 1."""
    return np.interp(shapes, *_unit_widths())


@cache
def _unit_widths() -> tuple[Array, Array]:
    shapes, starts = np.linspace(1, 6, 51)[:, None], np.linspace(0, 1 - MASS, 200, endpoint=False)
    return shapes.ravel(), (gammaincinv(shapes, starts + MASS) - gammaincinv(shapes, starts)).min(1)
