"""How an axis of tokens holds frames, where each frame has a token for each band of frequency."""

from typing import NamedTuple

from torch import Tensor


class Fold(NamedTuple):
    special: int = 0
    """Tokens in front that belong to no time, such as a class token."""
    bands: int = 1
    time_first: bool = False
    """Whether a frame's tokens lie together. Otherwise a band's do."""

    def frames(self, tokens: int) -> int:
        return (tokens - self.special) // self.bands

    def unfolded(self, values: Tensor, axis: int) -> Tensor:
        """With the frames at `axis`, and the bands on a new axis after it."""
        patches = values.narrow(axis, self.special, values.shape[axis] - self.special)
        if self.time_first:
            return patches.unflatten(axis, (-1, self.bands))
        return patches.unflatten(axis, (self.bands, -1)).transpose(axis, axis + 1)


PLAIN = Fold()
