"""Taking out what changes slowly while a sequence plays: drift, adaptation and a fading gain.

Such a course repeats in every repetition but belongs to no segment, so it would raise the noise
ceiling and not the cross-context correlation, and windows would read too wide.
"""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.analyses.neural.sequences import Response, Responses, Sequence

SETTLING = 2.0  # seconds, or a tenth of the sequence, which the start from silence takes
# From one knot's time to the next. Courses bend most at first.
LEVEL_KNOTS, GAIN_KNOTS = 1.6, 3.0
MOST_GAIN = 3.0  # and its inverse, of the mean gain
FLAT = 1e-12  # of a response's energy: with less around its line, the rest is rounding


def without_trends(sequences: list[Sequence], responses: Responses) -> Responses:
    """Each response while its sequence plays, with each channel's power 1 over all of them."""
    playing = {each.name: _while_playing(each, responses[each.name]) for each in sequences}
    all_of = list(playing.values())
    for response in all_of:
        _remove_lines(response)
        _to_one_size(response)
    _to_unit_power(all_of)
    span = min(each.times[0] for each in all_of), max(each.times[-1] for each in all_of)
    _remove_common_level(all_of, [each.duration for each in sequences], _knots(*span, LEVEL_KNOTS))
    for response in all_of:
        _remove_lines(response)
    _remove_common_gain(all_of, _knots(*span, GAIN_KNOTS))
    return playing


def _while_playing(sequence: Sequence, response: Response) -> Response:
    """A copy, which the steps below change in place."""
    span = np.array([min(SETTLING, sequence.seconds / 10), sequence.seconds])
    first, stop = response.times.searchsorted(span - 1e-6)
    values, start = response.values[:, first:stop].copy(), response.times[first]
    return response._replace(values=values, start=float(start))


def _remove_lines(response: Response) -> None:
    """Each repetition's own."""
    ends = _hats(response.times, response.times[[0, -1]])
    for repetition in torch.from_numpy(response.values):
        repetition /= (scale := repetition.abs().nan_to_num().amax(0).clamp(min=1e-30))
        energy = repetition.square().nansum(0)
        repetition -= ends @ _fitted([(ends, repetition.nan_to_num(), repetition.isfinite())])
        repetition[:, repetition.square().nansum(0) <= FLAT * energy] = torch.nan
        repetition *= scale


def _to_one_size(response: Response) -> None:
    """Repetitions from two sessions may differ in their gain, or in their units."""
    values = np.ma.masked_invalid(response.values)
    sizes = np.ma.log(np.square(values, dtype=float).mean(1, keepdims=True)) / 2
    response.values[:] *= np.ma.exp(sizes.mean(0) - sizes).filled(1).astype(np.float32)


def _to_unit_power(responses: list[Response]) -> None:
    """Responses in volts or tesla would vanish from products in single precision."""
    energy = sum(np.nansum(np.square(each.values, dtype=float), (0, 1)) for each in responses)
    count = sum(np.isfinite(each.values).sum((0, 1)) for each in responses)
    for response in responses:
        response.values[:] *= np.sqrt(count / np.maximum(energy, 1e-70)).astype(np.float32)


def _remove_common_level(
    responses: list[Response], durations: list[float], knots: NDArray[np.float64]
) -> None:
    """A sequence's own slow changes would pass into the others as a part of this level.

    So short segments, which cause the least of those, count the most. And it is removed only as far
    as two halves of the sequences agree on it.
    """
    pairs = [(_hats(each.times, knots), torch.from_numpy(each.values)) for each in responses]
    parts = [
        (hats, values.nansum(0) / duration, values.isfinite().sum(0) / duration)
        for (hats, values), duration in zip(pairs, durations, strict=True)
    ]
    by_duration = [parts[index] for index in np.argsort(durations, kind="stable")]
    one, other = (pairs[0][0] @ _fitted(by_duration[half::2]) for half in range(2))
    agreement = (one * other).sum(0) / ((one + other) / 2).square().sum(0)
    level = _fitted(parts) * agreement.nan_to_num().clamp(0, 1)
    for hats, values in pairs:
        values -= hats @ level


def _remove_common_gain(responses: list[Response], knots: NDArray[np.float64]) -> None:
    """The gain is read from what repetitions share, since noise need not fade with it."""
    pairs = [(_hats(each.times, knots), torch.from_numpy(each.values)) for each in responses]

    def shared(values: Tensor) -> tuple[Tensor, Tensor]:
        present = values.isfinite().sum(0)
        return values.nansum(0).square() - values.square().nansum(0), present * (present - 1)

    power = _fitted((hats, *shared(values)) for hats, values in pairs)
    usual = (pairs[0][0] @ power).mean(0)
    relative = torch.where(usual > 0, power / usual, 1).clamp(MOST_GAIN**-2, MOST_GAIN**2)
    for hats, values in pairs:
        values /= (hats @ relative).sqrt()


def _knots(first: float, last: float, ratio: float) -> NDArray[np.float64]:
    return np.geomspace(first, last, max(round(np.log(last / first) / np.log(ratio)), 1) + 1)


def _hats(times: NDArray[np.float64], knots: NDArray[np.float64]) -> Tensor:
    """[time, knot]: the weights of straight lines between the knots."""
    columns = [np.interp(times, knots, unit) for unit in np.eye(len(knots))]
    return torch.from_numpy(np.column_stack(columns)).float()


def _fitted(parts: Iterable[tuple[Tensor, Tensor, Tensor]]) -> Tensor:
    """The values [knot, channel] that fit best, by least squares.

    A part is its hats, and then the sum and the count [time, channel] of what was measured.
    """
    products, gram = torch.zeros(1, dtype=torch.float64), torch.zeros(1, dtype=torch.float64)
    for hats, sums, counts in parts:
        pairs = (hats[:, :, None] * hats[:, None]).flatten(1)
        products = products + sums.T @ hats
        gram = gram + (counts.T.float() @ pairs).unflatten(1, (hats.shape[1], -1))
    ridge = 1e-9 * torch.eye(gram.shape[-1])  # for a knot with no data near it
    return torch.linalg.solve(gram + ridge, products).T.float()
