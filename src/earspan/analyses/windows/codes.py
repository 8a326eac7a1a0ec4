"""Integer codes as vectors, whose correlation is the codes' agreement beyond chance.

For one-hot vectors it is Cohen's kappa. A large codebook shares the dimensions among its rarer
codes, with random signs, so that two of them in one dimension agree as often as they disagree.
"""

import torch
from torch import Tensor

MOST_DIMENSIONS, FEWEST_DIMENSIONS, MOST_IN_ALL = 32, 8, 2048


def code_vectors(codes: Tensor) -> Tensor:
    """From codes [..., unit] to [..., unit, dimension]. Renumbering the codes changes nothing."""
    units = codes.shape[-1]
    ranks = torch.stack([_ranks(each) for each in codes.reshape(-1, units).cpu().T], dim=-1)
    room = min(max(MOST_IN_ALL // units, FEWEST_DIMENSIONS), MOST_DIMENSIONS)
    count = int(ranks.max()) + 1
    dimensions = min(count, room)
    # The signs depend on the round's own codes, so that no two codes always clash in one way.
    generator = torch.Generator().manual_seed(int(ranks.sum()))
    signs = 2.0 * torch.randint(2, (count, units), generator=generator) - 1
    vectors = torch.zeros(*ranks.shape, dimensions)
    vectors.scatter_(-1, (ranks % dimensions)[..., None], signs.gather(0, ranks)[..., None])
    return vectors.view(*codes.shape, dimensions).to(codes.device)


def _ranks(codes: Tensor) -> Tensor:
    """Each code's place from the commonest to the rarest. Among equals the earlier comes first."""
    _, which, counts = codes.unique(return_inverse=True, return_counts=True)
    places = torch.arange(len(codes))
    first = torch.zeros_like(counts).scatter_reduce(0, which, places, "amin", include_self=False)
    return (first - len(codes) * counts).argsort().argsort()[which]
