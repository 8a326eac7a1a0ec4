"""The peak of a cross-context correlation over lags, from sums of ab, aa and bb.

Segments meet a layer's frames at several phases, so lags are finer than frames, and each lag has
only some of the segments. A box is the few neighbouring lags that are read together.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from earspan.stats.correlations import pearson

HIGHEST = 0.9999  # keeps Fisher's z finite
# Averaging over a box lowers a peak by a share of its height over the two boxes beside it: 1/12
# for a parabola and 1/4 for a corner. Their mean is given back.
SHARPENING = 1 / 6
TOP_ERRORS, HILL_ERRORS = 3, 6  # standard errors below the maximum
# A dip of this many errors splits a top that is narrower than this share of the duration.
DIP_ERRORS, NARROW = 2.5, 0.75
MOST_GAIN = 0.5  # in Fisher's z. With more, a correlation could pass 1


def box_width(phases: int, lags_in_duration: float) -> int:
    """In lags: a frame, but at most four, and two where four would blur a short segment's peak."""
    return min(phases, 4 if lags_in_duration >= 24 else 2)


def box_weights(offsets: Tensor, width: int) -> Tensor:
    """How much a lag counts in a box whose centre is `offsets` lags away. Halves at even ends."""
    return ((width + 1) / 2 - offsets.abs()).clamp(0, 1)


def box_centres(width: int) -> list[int]:
    """The boxes that a peak is read from, as offsets in lags: its own, and those beside it."""
    return [0, -width, width] if width > 1 else [0]


def boxed(sums: Tensor, width: int) -> Tensor:
    """Sums [3, lag, unit] over the box around each lag."""
    total = sums.clone() if width > 1 else sums
    for offset in range(1, width // 2 + 1):
        weight = float(box_weights(torch.tensor(offset), width))
        total[:, offset:].add_(sums[:, :-offset], alpha=weight)
        total[:, :-offset].add_(sums[:, offset:], alpha=weight)
    return total


def sharpened(correlations: Tensor) -> Tensor:
    """The correlation at one lag, from those [box, ...] in the boxes of `box_centres`."""
    own, *beside = correlations
    if not beside:
        return own
    # A box that no segment has fallen in yet has a correlation of exactly 0, and says nothing.
    before, after = (torch.where(each == 0, own, each) for each in beside)
    height = own - (before + after) / 2
    return (own + SHARPENING * height).clamp(-1, 1)


def correlation_at(curves: Tensor, lags: Tensor, width: int) -> Tensor:
    """From boxed correlations [lag, unit], those at the lag indices `lags`, [any, unit]."""
    around = [(lags + centre).clamp(0, len(curves) - 1) for centre in box_centres(width)]
    return sharpened(torch.stack([curves.gather(0, each) for each in around]))


class Top(NamedTuple):
    """Each is [unit]."""

    lag: Tensor
    excess: Tensor
    """By how much the correlation there should be too high, since noise helped to choose it."""


def find_top(curves: Tensor, segments: Tensor, box: int, duration: float) -> Top:
    """For each of [lag, unit], the centre of the lags that noise cannot tell from the top.

    The maximum itself picks noise and so shortens windows. Only the top's own hill counts, or
    the centre of two peaks would lie in the valley between them. `box` and `duration` are in lags.
    """
    top, at = curves.max(0)
    z, error = top.clamp(-HIGHEST, HIGHEST).atanh(), segments.to(top).rsqrt()
    # However noisy a curve is, the many lags at which it is about zero must not count.
    in_valley = curves < torch.maximum((z - HILL_ERRORS * error).tanh(), top / 4)
    hills = in_valley.cumsum(0, dtype=torch.int32)
    # Lags count by their height, which keeps the centre near the tip of a lopsided peak.
    floor = (z - TOP_ERRORS * error).tanh().clamp(top / 2, top - 1e-6)
    weights = (curves - floor).clamp_(min=0)
    weights *= hills == hills.gather(0, at[None])
    centre = _centre(weights)

    # A narrow top has few lags in which noise could make a dip, so there a shallower one counts.
    later = torch.arange(len(curves))[:, None] > centre
    across = later != (at > centre)
    other_top = floor + (weights * across).amax(0)
    dip_floor = (other_top.clamp(-HIGHEST, HIGHEST).atanh() - DIP_ERRORS * error).tanh()
    in_dip = curves.gather(0, centre[None])[0] < dip_floor
    narrow = (weights > 0).sum(0) < NARROW * duration
    lag = torch.where(in_dip & narrow, _centre(weights * ~across), centre)

    # Noise draws the centre towards where it is high. By Stein's lemma, the reading then gains the
    # noise's variance over the hill's area. A hill of one lag leaves no choice.
    noise, area = error * (1 - top**2), weights.sum(0)
    excess = noise**2 * box / area * (1 - weights.amax(0) / area)
    return Top(lag, torch.minimum(excess.nan_to_num_(0, 0), noise / 3))


def read_peak(curves: Tensor, top: Top, box: int) -> Tensor:
    """[unit]: the correlation at each top of [lag, unit], less what choosing that lag added."""
    return correlation_at(curves, top.lag.expand(1, curves.shape[1]), box)[0] - top.excess


def layer_shortfall(
    curves: Tensor,
    peaks: Tensor,
    deviations: Tensor,
    segments: Tensor,
    *,
    box: int,
    duration: float,
) -> Tensor:
    """[unit]: by how much the `peaks` of one layer's `curves` [lag, unit] were read too low.

    One unit's noise can hide that its top is lopsided, or has a dip, and its centre is then not its
    highest point. The mean of the layer's curves, each moved to one centre, has less noise. If the
    units read higher at its top than at their own, all get the mean gain in Fisher's z.
    `deviations` are the peaks' own, [group, unit].
    """
    varies, room = curves.amax(0) > 0, 1 - peaks**2
    if varies.sum() < 2:
        return torch.zeros_like(peaks)
    curves = _aligned(curves[:, varies])
    mean = curves.mean(1, keepdim=True)
    independent = _independent_units(deviations[:, varies])
    mean_segments = segments[varies].median() * independent
    at_shared_top = read_peak(curves, find_top(mean, mean_segments[None], box, duration), box)
    gains = (at_shared_top - peaks[varies]) / room[varies].mean().clamp(min=1e-6)
    gain = gains.mean().clamp(min=1e-9)
    # Noise gives some gain too. The non-negative garrote takes that off, and little off a real one.
    gain -= gains.var() / independent / gain
    return gain.clamp(0, MOST_GAIN) * room * varies


def _aligned(curves: Tensor) -> Tensor:
    """Each of [lag, unit] moved so that the centre of its upper half is in the middle."""
    upper_half = (curves - curves.amax(0) / 2).clamp_(min=0)
    lags = torch.arange(len(curves))[:, None] + _centre(upper_half) - len(curves) // 2
    return curves.gather(0, lags.clamp_(0, len(curves) - 1))


def _independent_units(deviations: Tensor) -> Tensor:
    """How many units with noise of their own would give their mean as little noise as it has."""
    ratio = deviations.square().mean() / deviations.mean(1).square().mean()
    return ratio.nan_to_num(1).clamp(1, deviations.shape[1])


def _centre(weights: Tensor) -> Tensor:
    lags = torch.arange(len(weights), dtype=torch.float32)
    return (lags @ weights / weights.sum(0)).round().long().clamp(0, len(weights) - 1)


def jackknife_deviations(by_group: Tensor) -> Tensor:
    """How a peak's Fisher z moves when each group is left out, [group, unit].

    `by_group` is [3, box, group, unit]. Groups must be independent. The squares of the
    deviations then sum to the variance of z.
    """
    rest = by_group.sum(2, keepdim=True, dtype=torch.float64) - by_group
    z = sharpened(pearson(rest)).clamp(-HIGHEST, HIGHEST).atanh()
    # The usual factor (G - 1) / G is left out, which allows for groups that touch.
    return (z - z.mean(0)).float()
