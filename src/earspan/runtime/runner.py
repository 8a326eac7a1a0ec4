"""The one way in which analyses pass audio through a model."""

import json
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from earspan.errors import EarspanError
from earspan.inputs.audio.recordings import Samples
from earspan.models.model import Model, out_of_memory
from earspan.runtime.bands import Framing
from earspan.runtime.kernels import Kernels, kernels_name
from earspan.runtime.scratch import MOST_HELD, Scratch

CODE_MODULUS = 2**24 - 3  # a prime, under which float32 holds every whole number

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Execution:
    """How a model is run. The default is the plain way, and only the probe departs from it."""

    batch: int = 1
    """The most inputs in one pass."""
    batch_seconds: float = math.inf
    """The most audio in one pass, unless a single input is longer."""
    kernels: bool = False
    """Whether products go through `Kernels`."""
    bfloat16: Mapping[str, bool] = field(default_factory=dict)
    """For each probed layer in turn, whether products use it on the way from the layer before."""

    @property
    def bfloat16_layers(self) -> list[str]:
        return [name for name, used in self.bfloat16.items() if used]


class Responses(NamedTuple):
    bands: list[Tensor]
    """[input, frame, unit] for each band, with zeros where the model gives no frame."""
    uncovered: int
    """Ticks at either end of an input for which some layer gives no frames."""


@dataclass
class Usage:
    """What a runner has held and done. None of it changes a response."""

    store: Tensor | None = None
    """The memory that responses are written to, kept because fresh pages are slow."""
    scratch: Scratch | None = None
    """Where the store came from."""
    seconds_fed: float = 0.0
    largest_batch: int = 1
    batch_limit: float = math.inf
    """Lowered when a batch runs out of memory."""


@dataclass(frozen=True)
class Runner:
    """Use it within `devices.running`. `probe` gives one with the fastest safe `execution`."""

    model: Model
    device: torch.device
    framing: Framing
    execution: Execution = Execution()
    usage: Usage = field(default_factory=Usage)

    @property
    def dtype(self) -> torch.dtype:
        """That in which responses are held."""
        wide = any(layer.dtype == torch.float64 for layer in self.framing.layers.values())
        return torch.float64 if wide else torch.float32

    def batch(self, seconds: float) -> int:
        """How many inputs of this length go in one pass."""
        fitting = self.execution.batch_seconds / seconds
        return max(int(min(fitting, self.execution.batch, self.usage.batch_limit)), 1)

    def in_float32(self) -> "Runner":
        return replace(self, execution=replace(self.execution, bfloat16={}))

    def respond(self, inputs: Samples, kept: range) -> Responses:
        """The responses to [input, samples] over the ticks `kept`, until the next call."""
        seconds = inputs.shape[1] / self.model.sample_rate
        bands, uncovered, done = self._room(len(inputs), len(kept)), 0, 0
        while left := len(inputs) - done:
            size = math.ceil(left / math.ceil(left / self.batch(seconds)))  # so that all are alike
            rows = slice(done, done + size)
            with self.batching(size):
                samples = torch.from_numpy(inputs[rows]).to(self.device)
                missing = self._pass(samples, [band[rows] for band in bands], kept)
                uncovered = max(uncovered, missing)
                done += size
            self.put_away()
        self.usage.seconds_fed += len(inputs) * seconds
        return Responses(bands, uncovered)

    @contextmanager
    def batching(self, size: int) -> Iterator[None]:
        """Around one batch. If memory runs out it ends quietly, and later batches are halved."""
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if size == 1 or not out_of_memory(error):
                raise
            logger.info("A batch of %d ran out of memory, so batches are halved.", size)
            self.usage.batch_limit = size // 2
        else:
            self.usage.largest_batch = max(self.usage.largest_batch, size)

    def kernels(self) -> AbstractContextManager[Kernels | None]:
        """Around any call of the model, such as its recogniser's: the kernels that were checked."""
        return Kernels(self.device, self.model) if self.execution.kernels else nullcontext()

    def facts(self) -> dict[str, Any]:
        """What a result records of how the model ran."""
        formats = {
            str(layer.dtype).removeprefix("torch.") for layer in self.framing.layers.values()
        }
        return {
            "device": self.device.type,
            "batch": self.usage.largest_batch,
            "kernels": kernels_name(self.device) if self.execution.kernels else "torch",
            "formats": json.dumps(sorted(formats)),
            "bfloat16_layers": json.dumps(self.execution.bfloat16_layers),
        }

    def release(self) -> None:
        """Free the memory that holds responses."""
        self.usage.store = self.usage.scratch = None

    def put_away(self) -> None:
        """If the responses are very large, leave them to their file until they are next used."""
        if self.usage.scratch:
            self.usage.scratch.put_away()

    def _room(self, inputs: int, ticks: int) -> list[Tensor]:
        """An array [input, frame, unit] for each band, in the store."""
        shapes = [(inputs, ticks * band.frames, len(band.columns)) for band in self.framing.bands]
        sizes = [math.prod(shape) for shape in shapes]
        if self.usage.store is None or self.usage.store.numel() < sum(sizes):
            self.release()  # first, so that both are never held
            size = sum(sizes) * self.dtype.itemsize
            self.usage.scratch = Scratch(size, self.device, in_file=size > MOST_HELD)
            self.usage.store = self.usage.scratch.zeros((sum(sizes),), self.dtype)
        parts = self.usage.store[: sum(sizes)].split(sizes)
        return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]

    def _pass(self, samples: Tensor, bands: list[Tensor], kept: range) -> int:
        """Run one batch into `bands`. Gives the ticks at an end for which frames are missing."""
        layers, waiting = self.framing.layers, self.framing.by_layer(bands)
        uncovered, ahead = [0], dict(self.execution.bfloat16)

        def approach_next_layer() -> None:
            if kernels:
                kernels.bfloat16 = next(iter(ahead.values()), False)

        def sink(name: str, output: Tensor) -> None:
            if name in waiting:
                frames = layers[name].arrange(output, len(samples))[:, :: self.framing.stride(name)]
                if layers[name].codes:
                    frames = frames.long().remainder(CODE_MODULUS)
                uncovered.append(self._place(name, frames, waiting.pop(name), kept, samples))
            ahead.pop(name, None)
            approach_next_layer()

        own = [name for name, layer in layers.items() if not layer.returned]
        taps = own + [name for name in ahead if name not in layers and name in self.model.taps]
        with self.kernels() as kernels:
            approach_next_layer()
            returned = self.model.run(samples, taps, sink, finish=len(own) < len(layers))
            for name, output in returned.items():
                sink(name, output)
        if waiting:
            raise EarspanError(f"Layer '{next(iter(waiting))}' does not run on every input.")
        return max(uncovered)

    def _place(
        self, layer: str, frames: Tensor, target: Tensor, kept: range, samples: Tensor
    ) -> int:
        """Copy frames to where their time stamps put them, and zeros where there are none.

        Gives the ticks at either end of the input that have no frames.
        """
        band = self.framing.band_of(layer)
        first = kept.start * band.frames - band.shift  # the model's frame at the target's start
        start = min(max(-first, 0), target.shape[1])
        stop = max(min(frames.shape[1] - first, target.shape[1]), start)
        target[:, :start] = 0
        inside = target[:, start:stop].view(len(frames), stop - start, *frames.shape[2:])
        inside.copy_(frames[:, first + start : first + stop])
        target[:, stop:] = 0

        expected = samples.shape[1] // self.framing.tick * band.frames
        missing_at_end = expected - band.shift - frames.shape[1]
        return math.ceil(max(band.shift, missing_at_end, 0) / band.frames)
