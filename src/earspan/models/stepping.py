"""A function that takes a chunk at a time, as one that takes a whole input."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from earspan.models.model import first_tensor

PHASES = (0.02, 0.27, 0.52, 0.77, 0.98)  # of a chunk, at which a click is placed
TRIAL_CHUNKS = 4

Step = dict[str | None, Tensor]
"""One step's outputs by name. A lone tensor has none."""


class Stepper:
    def __init__(self, step: Callable[[Tensor], Any], chunk: int, reset: Callable[[], object]):
        self._step, self._chunk, self._reset = step, chunk, reset
        self._time_axes: dict[str | None, int] | None = None

    def __call__(self, samples: Tensor) -> Any:
        if self._time_axes is None:
            self._time_axes = self._find_time_axes(samples.device)
        steps = self._steps(functional.pad(samples, (0, -samples.shape[1] % self._chunk)))
        joined = {
            name: torch.cat([step[name] for step in steps], axis)
            for name, axis in self._time_axes.items()
        }
        return joined.get(None, joined)

    def _steps(self, samples: Tensor) -> list[Step]:
        self._reset()
        chunks = samples.split(self._chunk, dim=1)
        return [self._with_frames(self._step(each.contiguous())) for each in chunks]

    def _with_frames(self, output: Any) -> Step:
        """[batch, units] becomes one frame. All is copied, since state may share its memory."""
        step = {}
        for name, value in output.items() if isinstance(output, Mapping) else [(None, output)]:
            if (tensor := first_tensor(value)) is not None:
                has_frames = tensor.ndim > 2 or tensor.shape[1:] == (self._chunk,)  # a waveform
                step[name] = (tensor if has_frames else tensor[:, None]).clone()
        return step

    def _find_time_axes(self, device: torch.device) -> dict[str | None, int]:
        """Time is the axis along which a response starts later if a click comes later."""
        length, generator = TRIAL_CHUNKS * self._chunk, torch.Generator().manual_seed(0)
        noise = 0.05 * torch.randn(1, length, generator=generator).to(device)
        plain, clicked = self._steps(noise), []
        for phase in PHASES:
            samples = noise.clone()
            samples[0, int((1 + phase) * self._chunk) :] += 0.5
            clicked.append(self._steps(samples))

        axes = {}
        for name, output in plain[-1].items():
            onsets = torch.stack([_onset(name, plain, each) for each in clicked])
            moves = (onsets.amax(0) - onsets.amin(0)) / torch.tensor(output.shape)
            if moves.max() >= 0.25:
                axes[name] = int(moves.argmax())
            else:  # one frame, or frames that all hear the whole chunk: then as documented
                axes[name] = output.ndim - 1 if output.shape[-1] == 1 else 1
        return axes


def _onset(name: str | None, plain: list[Step], clicked: list[Step]) -> Tensor:
    """[axis]: the first index that changes, in the first step that does."""
    for before, after in zip(plain, clicked, strict=True):
        change = (after[name].double() - before[name].double()).abs().nan_to_num(0)
        if change.any():
            return (change > 1e-3 * change.max()).nonzero().amin(0).cpu()
    return torch.zeros(plain[0][name].ndim, dtype=torch.long)
