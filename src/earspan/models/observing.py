"""One forward pass, with a summary of what every layer put out."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from torch import Tensor

from earspan.models.model import Model

Summary = TypeVar("Summary")


@dataclass(frozen=True)
class Observed(Generic[Summary]):
    outputs: dict[str, Summary]
    """By layer, in the order in which they fired."""
    calls: Counter[str]
    """How often each layer fired."""
    returned: list[str]
    """The layers that the model returned."""


def observe(
    model: Model, samples: Tensor, summarize: Callable[[Tensor], Summary]
) -> Observed[Summary]:
    """Run `samples` [batch, samples] through the model, keeping only each output's summary."""
    outputs: dict[str, Summary] = {}
    calls: Counter[str] = Counter()

    def sink(name: str, output: Tensor) -> None:
        outputs[name] = summarize(output)
        calls[name] += 1

    returned = model.run(samples, model.taps, sink)
    for name, output in returned.items():
        calls[name] = 0  # it takes the place of any submodule of that name
        sink(name, output)
    return Observed(outputs, calls, list(returned))
