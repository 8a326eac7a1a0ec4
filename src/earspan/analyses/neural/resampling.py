"""What noise does to a fit: its size, a significance test and bootstrap intervals."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from earspan.analyses.neural.correlations import Sums
from earspan.analyses.neural.grid import Grid
from earspan.analyses.windows.moments import pearson

ROWS = 2048  # curves to fit at a time
SURE = 0.05  # a ceiling that is several times its own noise
SMOOTH = 5  # lags, over which the noise of real responses is still correlated

Data = tuple[Tensor, list[Tensor]]
"""r [row, point], and c [row, phase] for each duration."""


def weighted(sums: list[Sums], weights: Callable[[int], Tensor]) -> Data:
    """r and c when groups count by `weights` [resample, group]. Rows are resample x channel."""
    observed, ceilings = [], []
    for each in sums:
        counts = weights(each.across.shape[1])
        across, within = (
            pearson(torch.einsum("rg,sg...->sr...", counts, x)) for x in (each.across, each.within)
        )
        observed.append(across.mT.flatten(0, 1))
        # r is bounded by the geometric mean of the two orders' ceilings. That is biased if either
        # is mostly noise, and then their plain mean is used.
        means, orders = within.mean(2, keepdim=True), (within != 0).sum(1).clamp(min=1)
        geometric = means.prod(1).abs().sqrt() / means.mean(1)
        ceiling = within.sum(1) / orders * torch.where(means.amin(1) > SURE, geometric, 1)
        # Where one order is lost there is no r, so the duration must not count.
        ceilings.append((ceiling * across.any(1, keepdim=True)).mT.flatten(0, 1))
    return torch.cat(observed, 1), ceilings


def noise_of(sums: list[Sums]) -> Tensor:
    """For each channel, the variance of r times its segment count, from two halves of the data."""
    halves = weighted(sums, lambda count: torch.eye(2).repeat(1, count)[:, :count])[0].chunk(2)
    roots = np.concatenate([np.full(len(s.curve.lags), s.curve.segments**0.5, "f") for s in sums])
    differences = (halves[0] - halves[1]) / 2 * torch.from_numpy(roots)
    return SMOOTH * avg_pool1d(differences, SMOOTH).square().mean(1)


def responds_early(grid: Grid, data: Data, noise: Tensor) -> Tensor:
    """Whether r at a segment's onset is surely more than any causal window gives."""
    parts = data[0].split([len(curve.lags) for curve in grid.curves], 1)
    counts = torch.tensor([c.segments * (c.duration > 3 * grid.crossfade) for c in grid.curves])
    excess = torch.stack([r[:, 0] - c.mean(1) / 2 for r, c in zip(parts, data[1], strict=True)], 1)
    return excess @ counts.float() > 4 * (noise * counts.sum()).sqrt()


def _batches(resamples: int, channels: int) -> list[int]:
    return [len(part) for part in torch.arange(resamples).split(max(ROWS // channels, 1))]


def significance(grid: Grid, data: Data, resamples: int, rng: np.random.Generator) -> Tensor:
    """How often r fits as well when its phases are scrambled, which keeps its spectrum."""
    observed, ceilings = data
    parts = observed.split([len(curve.lags) for curve in grid.curves], 1)

    def loss(rows: Tensor) -> Tensor:
        repeated = [each.repeat(len(rows) // len(observed), 1) for each in ceilings]
        return grid.best(rows, repeated, torch.zeros(len(rows)), coarse=True)[0]

    def scrambled(part: Tensor, count: int) -> Tensor:
        turns = torch.fft.rfft(torch.from_numpy(rng.standard_normal((count, *part.shape), "f")))
        return torch.fft.irfft(torch.fft.rfft(part) * turns.sgn(), part.shape[1]).flatten(0, 1)

    real, as_good = loss(observed), torch.ones(len(observed))
    for count in _batches(resamples, len(observed)):
        chance = loss(torch.cat([scrambled(part, count) for part in parts], 1))
        as_good += (chance.view(count, -1) <= real).sum(0)
    return as_good.double() / (resamples + 1)


def intervals(
    grid: Grid,
    sums: list[Sums],
    noise: Tensor,
    table: pd.DataFrame,
    resamples: int,
    rng: np.random.Generator,
    report: Callable[[float, float], None],
) -> pd.DataFrame:
    """Percentiles of the fits to groups of segments drawn with replacement."""
    indices = []
    for count in _batches(resamples, len(noise)):

        def drawn(groups: int, count: int = count) -> Tensor:
            return torch.tensor(rng.multinomial(groups, np.ones(groups) / groups, count)).float()

        # A resample has the noise of the data and as much again.
        indices.append(grid.best(*weighted(sums, drawn), 2 * noise.repeat(count))[1])
        report(sum(map(len, indices)), resamples * len(noise))
    fits, columns = grid.windows(torch.cat(indices)), {}
    for name in ("width", "center"):
        values = fits[f"{name}_ms"].to_numpy().reshape(resamples, -1)
        low, high = np.quantile(values, [0.025, 0.975], axis=0)
        columns[f"{name}_low_ms"] = np.minimum(low, table[f"{name}_ms"])
        columns[f"{name}_high_ms"] = np.maximum(high, table[f"{name}_ms"])
    return pd.DataFrame(columns)
