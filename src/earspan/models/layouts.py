"""How each layer lays out batch and time, from its shapes for a few inputs of noise."""

from contextlib import suppress
from fractions import Fraction
from functools import cached_property

import torch
from torch import Tensor

from earspan.errors import EarspanError, UnusableError
from earspan.models.frames import FrameCount, hop_from_lengths
from earspan.models.model import Model
from earspan.models.observing import Observed, observe
from earspan.models.run_order import in_run_order
from earspan.models.time_axes import TimeAxes, TimeAxis
from earspan.models.tokens import PLAIN

# Half of any multiple of this is a whole number of all the usual frames, 10 to 160 ms.
STEP_SECONDS = 4.8
LONGEST_SECONDS = 14.4
ODD_SECONDS = 0.07  # no whole number of the usual patches
USUAL_BLOCKS = (1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30)  # seconds


class Layouts:
    """Compares a short input with a batch of two, and with a long input.

    The methods take a layer's name, and raise `UnusableError` if it cannot be recorded.
    """

    def __init__(self, model: Model, device: torch.device, longest: float | None) -> None:
        self._model, self._device = model, device
        steps = max((longest or LONGEST_SECONDS) // STEP_SECONDS, 0.5)
        seconds = model.block or min(LONGEST_SECONDS, steps * STEP_SECONDS)
        self.long = round(seconds * model.sample_rate)
        self.short = self.long if model.block else self.long // 2
        self._noise = self._make_noise(self.long)
        self._passes: dict[tuple[int, int], Observed[Tensor]] = {}

        self.single = self._shapes_or_advice(self.short)
        """The pass of one short input."""
        self._longer = self._shapes_or_advice(self.long)
        self._pair = self.single  # for a model that fails on a batch, and so is never given one
        with suppress(EarspanError):
            self._pair = self._shapes(2, self.short)

    def names(self) -> list[str]:
        """Of the layers that fire, in the order in which they run."""
        samples, single = self._noise[:1, : self.short], self.single
        return in_run_order(self._model, samples, list(single.outputs), single.returned)

    def output(self, name: str) -> Tensor:
        """For one short input, as a tensor with a shape and a type but no values."""
        if any(name not in each.outputs for each in (self.single, self._pair, self._longer)):
            raise UnusableError("it does not run, or gives no tensor of one shape")
        calls = self.single.calls[name]
        if calls > 1:
            raise UnusableError(f"it runs {calls} times in one pass. Name the module around it")
        if self.single.outputs[name].is_complex():
            raise UnusableError("its output is complex. Record its magnitude")
        return self.single.outputs[name]

    def batch_axis(self, name: str, time_axis: int) -> int:
        """It is the time axis itself where a batch's inputs lie end to end."""
        output, pair = self.output(name), self._pair.outputs[name]
        if self._pair is self.single:
            return time_axis
        axes = _changed_axes(output, pair)
        end_to_end = axes == [time_axis] and pair.shape[time_axis] == 2 * output.shape[time_axis]
        if len(axes) != 1 or not (output.shape[axes[0]] == 1 or end_to_end):
            raise UnusableError("no single axis of its output is the batch")
        return axes[0]

    def time_axis(self, name: str) -> TimeAxis:
        self.output(name)
        found = self._moved.of(name) if self._model.block else self._growing_axis(name)
        if found is None:
            reason = "no single axis of its output follows time"
            if not self._model.block and self._has_fixed_frames(name):
                reason += (
                    ": its shape is the same for any input. If the model pads or cuts its input "
                    "to one length, declare that with wrap(block=SECONDS)"
                )
            raise UnusableError(reason)
        return found

    def _growing_axis(self, name: str) -> TimeAxis | None:
        axes = _changed_axes(self.single.outputs[name], self._longer.outputs[name])
        if len(axes) != 1:
            return None

        def frames(length: int) -> int:
            return self._shapes(1, length).outputs[name].shape[axes[0]]

        hop = hop_from_lengths(frames, self.short, self.long, self._model.sample_rate)
        # Tokens that come several at once may be a spectrogram's patches, and not frames.
        if hop and self.single.outputs[name].ndim == 3 and self._come_in_groups(frames, hop):
            axis, fold = self._moved.axis_and_fold(name) or (None, PLAIN)
            if axis == axes[0]:
                return TimeAxis(axis, fold, hop * fold.bands)
        return TimeAxis(axes[0], PLAIN, hop)

    def _come_in_groups(self, frames: FrameCount, hop: Fraction) -> bool:
        more = round(ODD_SECONDS * self._model.sample_rate)
        with suppress(EarspanError):  # the model takes only whole frames
            gained = frames(self.short + more) - frames(self.short)
            return not self._model.chunk and abs(gained - more / hop) > 1
        return False

    @cached_property
    def _moved(self) -> TimeAxes:
        return TimeAxes(self._model, self._noise)

    def _has_fixed_frames(self, name: str) -> bool:
        """Whether a layer looks padded or cut to one length, and not pooled over time."""
        short, long = self.single.outputs, self._longer.outputs
        fixed = {each for each in short if each in long and short[each].shape == long[each].shape}
        return name in fixed and (short[name].ndim > 2 or fixed == short.keys())

    def _make_noise(self, length: int) -> Tensor:
        noise = torch.randn(2, length, generator=torch.Generator().manual_seed(0))
        return 0.05 * noise.to(self._device)

    def _shapes(self, batch: int, length: int) -> Observed[Tensor]:
        if (batch, length) not in self._passes:
            samples = self._noise[:batch, :length]
            self._passes[batch, length] = observe(self._model, samples, _without_values)
        return self._passes[batch, length]

    def _shapes_or_advice(self, length: int) -> Observed[Tensor]:
        """If the model fails at this length but not at another, the error says so."""
        try:
            return self._shapes(1, length)
        except EarspanError as error:
            seconds = None if self._model.block else self._seconds_that_work()
            if seconds is None:
                raise
            raise EarspanError(
                f"{error}\nIt does run on {seconds:g} s of audio. If it takes only one input "
                "length, declare that with wrap(block=SECONDS). If it takes only whole chunks, pad "
                "its input to them in a function, and wrap that."
            ) from error

    def _seconds_that_work(self) -> float | None:
        sample_rate = self._model.sample_rate
        for length in (self.short, self.long, *(each * sample_rate for each in USUAL_BLOCKS)):
            # Running out of memory here must not hide the model's own error.
            with suppress(EarspanError, RuntimeError, MemoryError):
                observe(self._model, self._make_noise(length)[:1], _without_values)
                return length / sample_rate
        return None


def _without_values(output: Tensor) -> Tensor:
    return output.to("meta")


def _changed_axes(one: Tensor, other: Tensor) -> list[int]:
    if one.ndim != other.ndim:
        return []
    return [axis for axis in range(one.ndim) if one.shape[axis] != other.shape[axis]]
