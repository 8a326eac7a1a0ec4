"""A model as analyses see it: samples in, the outputs of named layers out."""

import math
import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from earspan.errors import EarspanError, readable
from earspan.models.parts import Places
from earspan.models.readouts import Readout, as_function
from earspan.models.recogniser import Recogniser
from earspan.models.taps import Tap
from earspan.results.checksums import checksum

# From the processor's allocator, CUDA and MPS, cuBLAS and cuFFT, and cuDNN.
OUT_OF_MEMORY = ("allocate memory", "out of memory", "alloc_failed", "allocation_failed")

Sink = Callable[[str, Tensor], None]


@dataclass
class Stopwatch:
    seconds: float = 0.0

    @contextmanager
    def running(self, sign: int = 1) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds += sign * (time.perf_counter() - began)


class _Finished(BaseException):
    """Ends a forward pass once every layer asked for has been recorded."""


@dataclass(frozen=True, eq=False)
class Model:
    """A speech model. Make one with `earspan.wrap` or `earspan.load_model`."""

    name: str
    forward: Callable[[Tensor], Any] = field(repr=False)
    sample_rate: int
    offset: float = 0.0
    block: float | None = None
    chunk: int | None = None
    """The samples in each step of a model that takes its input a chunk at a time."""
    module: nn.Module | None = field(default=None, repr=False)
    taps: Mapping[str, Tap] = field(default_factory=dict, repr=False)
    readouts: Mapping[str, Readout] = field(default_factory=dict, repr=False)
    """For each, `run` gives the tensor of its source, and `Layer.arrange` applies it."""
    default_layers: tuple[str, ...] = ()
    """The main layers, as far as they can be recorded. When empty, whatever `forward` returns."""
    revision: str = ""
    movable: bool = field(default=False, repr=False)
    """Whether earspan loaded the module itself, and so may choose its device."""
    input_device: torch.device | None = field(default=None, repr=False)
    """Where a function takes its samples, if that need not be where its weights are."""
    recogniser: Recogniser | None = field(default=None, repr=False)
    stopwatch: Stopwatch = field(default_factory=Stopwatch, repr=False)
    """Time spent in the forward pass so far, less that spent on recording."""

    def with_readout(self, name: str, layer: str, readout: Any) -> "Model":
        """A new model with the layer `name`, which is a function of `layer`.

        `readout` is a matrix [units, outputs], a .npy or .safetensors file with one, or a callable
        from a tensor [batch, frames, units] to [batch, frames, outputs].
        """
        if not isinstance(name, str) or not name or name in self.taps or name in self.readouts:
            raise EarspanError(f"A readout needs a name that no layer has, not {name!r}.")
        places = Places(self.taps, self.readouts)
        sources = places.add_parts(str(layer))
        if len(sources) != 1:
            raise EarspanError(f"A readout takes one layer, and '{layer}' names {len(sources)}.")
        places.add_readout(name, sources[0], as_function(readout, sources[0]), default=True)
        return replace(self, taps=places.taps, readouts=places.readouts)

    def with_parts(self, patterns: Sequence[str] | None) -> tuple["Model", list[str]]:
        """A model that has any inputs, slices and heads among these names, and the names."""
        places = Places(self.taps, self.readouts)
        names = [name for pattern in patterns or () for name in places.add_parts(str(pattern))]
        return replace(self, taps=places.taps, readouts=places.readouts), names

    def run(
        self, samples: Tensor, taps: Collection[str], sink: Sink, *, finish: bool = True
    ) -> dict[str, Tensor]:
        """Pass `samples` [batch, samples] through, and return the model's own outputs by name.

        Each of `taps` goes to `sink` at once, before an in-place operation can change it.
        Without `finish`, the pass ends at the last of them and nothing is returned.
        """
        waiting = set(taps)
        by_chunk: dict[str, list[Tensor]] = defaultdict(list)

        def record(name: str, output: Any) -> None:
            tensor, after = first_tensor(output), self.taps[name].after
            if tensor is not None:
                tensor = after(tensor) if after else tensor
                if self.chunk:  # each chunk's output is one frame, on a new first axis
                    by_chunk[name].append(tensor.clone())
                    if len(by_chunk[name]) < math.ceil(samples.shape[1] / self.chunk):
                        return
                    tensor = _stacked(by_chunk.pop(name))
            if tensor is not None:
                with self.stopwatch.running(-1):
                    sink(name, tensor)
            waiting.discard(name)
            if not waiting and not finish:
                raise _Finished

        def record_all(names: list[str], output: Any) -> None:
            for name in names:
                record(name, output)

        by_tap = defaultdict(list)  # a module's heads share one
        for name in taps:
            by_tap[self.taps[name]].append(name)
        with ExitStack() as hooks:
            for tap, names in by_tap.items():
                hooks.enter_context(tap.hook(partial(record_all, names)))
            try:
                with self.stopwatch.running():
                    output = self.forward(samples.clone())
            except _Finished:
                return {}
            except Exception as error:
                if isinstance(error, EarspanError) or out_of_memory(error):
                    raise
                raise EarspanError(
                    f"{self.name} failed on a float32 tensor [batch, samples] of shape "
                    f"{list(samples.shape)}: {type(error).__name__}: {error}"
                ) from error
        own_name = "model_output" if "output" in self.taps else "output"
        named = output if isinstance(output, Mapping) else {own_name: output}
        tensors = {str(name): first_tensor(value) for name, value in named.items()}
        if clashing := tensors.keys() & self.readouts.keys():
            raise EarspanError(
                f"{self.name} returns '{min(clashing)}'. Name the readout otherwise."
            )
        tensors |= {name: tensors.get(each.source) for name, each in self.readouts.items()}
        return {name: tensor for name, tensor in tensors.items() if tensor is not None}

    def output_of(self, layer: str, samples: Tensor) -> Tensor:
        """One layer's output, with nothing run past it."""
        found: dict[str, Tensor] = {}
        taps = [layer] if layer in self.taps else []
        found |= self.run(samples, taps, found.__setitem__, finish=not taps)
        return found[layer]

    def before(self, modules: Collection[nn.Module]) -> "Model":
        """The same model, with each pass ended as it reaches one of these modules."""

        def stop(*_: Any) -> None:
            raise _Finished

        def forward(samples: Tensor) -> Any:
            with ExitStack() as hooks:
                for module in modules:
                    hooks.enter_context(module.register_forward_pre_hook(stop))
                return self.forward(samples)

        return replace(self, forward=forward)

    @contextmanager
    def evaluating(self, device: torch.device) -> Iterator[None]:
        """Evaluation mode on `device`. The module and the random state are put back afterwards."""
        thread = threading.current_thread()

        def evaluate(part: nn.Module, inputs: Any) -> None:
            if part.training and threading.current_thread() is thread:
                restore.callback(setattr, part, "training", True)
                part.training = False

        with ExitStack() as restore, random_state_kept(), torch.no_grad():
            # A module may call another that it has not registered.
            restore.enter_context(register_module_forward_pre_hook(evaluate))
            if self.module is not None:
                for part in self.module.modules():
                    restore.callback(setattr, part, "training", part.training)
                self.module.eval()
                if self.device != device:
                    restore.callback(self.module.to, self._weights_device)
                    self.module.to(device)
            try:
                yield
            except (RuntimeError, MemoryError) as error:
                if not out_of_memory(error):
                    raise
                raise EarspanError(
                    f"{self.name} ran out of memory on {device}. Use shorter inputs, fewer layers "
                    "or another device."
                ) from error

    def facts(self) -> dict[str, str]:
        """What a result records of it."""
        return {"model": readable(self.name), "model_revision": self.revision}

    def whole(self) -> "Model":
        """The same model with its decoder, if it has one, among what `evaluating` moves."""
        if self.recogniser is None:
            return self
        self.recogniser.load_rest()
        return replace(self, module=self.recogniser.network)

    @property
    def device(self) -> torch.device:
        return self.input_device or self._weights_device

    @property
    def _weights_device(self) -> torch.device:
        return next((tensor.device for tensor in self._weights()), torch.device("cpu"))

    def checksum(self) -> int:
        """A number that changes when any weight does."""
        return checksum(self._weights())

    def _weights(self) -> list[Tensor]:
        state = self.module.state_dict() if self.module is not None else {}
        return [value for value in state.values() if isinstance(value, Tensor)]


def out_of_memory(error: Exception) -> bool:
    """Only torch's CUDA allocator has a type for it. All else has only a message to say so."""
    said = any(phrase in str(error).lower() for phrase in OUT_OF_MEMORY)
    return said or isinstance(error, torch.OutOfMemoryError | MemoryError)


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Put the global generators of Python, NumPy and torch back as they were."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with ExitStack() as restore, torch.random.fork_rng(devices):
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        yield


def _stacked(steps: list[Tensor]) -> Tensor | None:
    """None for a layer whose shape grows with its state."""
    return torch.stack(steps) if len({step.shape for step in steps}) == 1 else None


def first_tensor(output: Any) -> Tensor | None:
    if isinstance(output, PackedSequence):
        return pad_packed_sequence(output, batch_first=True)[0]
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, tuple | list):
        return first_tensor(output[0]) if output else None
    if isinstance(output, Tensor) and output.is_quantized:
        return output.dequantize()
    return torch.as_tensor(output) if isinstance(output, Tensor | np.ndarray) else None
