"""How an axis of tokens holds frames, where each frame has a token for each band of frequency."""

from typing import NamedTuple

from torch import Tensor


class Fold(NamedTuple):
    special: int = 0
    """Tokens that belong to no time, such as a class token."""
    bands: int = 1
    time_first: bool = False
    """Whether a frame's tokens lie together. Otherwise a band's do."""
    special_last: bool = False

    def frames(self, tokens: int) -> int:
        return (tokens - self.special) // self.bands

    def unfolded(self, values: Tensor, axis: int) -> Tensor:
        """With the frames at `axis`, and the bands on a new axis after it."""
        start = 0 if self.special_last else self.special
        patches = values.narrow(axis, start, values.shape[axis] - self.special)
        if self.time_first:
            return patches.unflatten(axis, (-1, self.bands))
        return patches.unflatten(axis, (self.bands, -1)).transpose(axis, axis + 1)


PLAIN = Fold()
