"""A model as analyses see it: samples in, the outputs of named layers out."""

import random
import time
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from earspan.errors import EarspanError, check_number
from earspan.models.recogniser import Recogniser

# From the processor's allocator, CUDA and MPS, cuBLAS and cuFFT, and cuDNN.
OUT_OF_MEMORY = ("allocate memory", "out of memory", "alloc_failed", "allocation_failed")

Sink = Callable[[str, Tensor], None]


@dataclass(frozen=True)
class Tap:
    """A place to record: a module's output, or a function of it."""

    module: nn.Module
    after: Callable[[Tensor], Tensor] | None = None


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
    module: nn.Module | None = field(default=None, repr=False)
    taps: Mapping[str, Tap] = field(default_factory=dict, repr=False)
    default_layers: tuple[str, ...] = ()
    """When empty, whatever `forward` returns."""
    revision: str = ""
    movable: bool = field(default=False, repr=False)
    """Whether earspan loaded the module itself, and so may choose its device."""
    recogniser: Recogniser | None = field(default=None, repr=False)
    stopwatch: Stopwatch = field(default_factory=Stopwatch, repr=False)
    """Time spent in the forward pass so far, less that spent on recording."""

    def run(
        self, samples: Tensor, taps: Collection[str], sink: Sink, *, finish: bool = True
    ) -> dict[str, Tensor]:
        """Pass `samples` [batch, samples] through, and return the model's own outputs by name.

        Each of `taps` goes to `sink` at once, before an in-place operation can change it.
        Without `finish`, the pass ends at the last of them and nothing is returned.
        """
        waiting = set(taps)

        def record(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
            tensor, after = _first_tensor(output), self.taps[name].after
            if tensor is not None:
                tensor = after(tensor) if after else tensor
                with self.stopwatch.running(-1):
                    sink(name, tensor)
            waiting.discard(name)
            if not waiting and not finish:
                raise _Finished

        with ExitStack() as hooks:
            for name in taps:
                hook = self.taps[name].module.register_forward_hook(partial(record, name))
                hooks.callback(hook.remove)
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
        tensors = {str(name): _first_tensor(value) for name, value in named.items()}
        return {name: tensor for name, tensor in tensors.items() if tensor is not None}

    @contextmanager
    def evaluating(self, device: torch.device) -> Iterator[None]:
        """Evaluation mode on `device`. The module and the random state are put back afterwards."""
        with ExitStack() as restore, random_state_kept(), torch.no_grad():
            if self.module is not None:
                for part in self.module.modules():
                    restore.callback(setattr, part, "training", part.training)
                self.module.eval()
                if self.device != device:
                    restore.callback(self.module.to, self.device)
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
        return {"model": self.name, "model_revision": self.revision}

    def whole(self) -> "Model":
        """The same model with its decoder, if it has one, among what `evaluating` moves."""
        return replace(self, module=self.recogniser.network) if self.recogniser else self

    @property
    def device(self) -> torch.device:
        return next((tensor.device for tensor in self._weights()), torch.device("cpu"))

    def checksum(self) -> int:
        """A number that changes when any weight does."""
        total = 0
        for tensor in self._weights():
            raw = tensor.detach().cpu().contiguous().flatten().view(torch.uint8)
            total = zlib.crc32(raw.numpy().data, total)
        return total

    def _weights(self) -> list[Tensor]:
        state = self.module.state_dict() if self.module is not None else {}
        return [value for value in state.values() if isinstance(value, Tensor)]


def wrap(
    function: Callable[[Tensor], Any],
    sample_rate: int = 16_000,
    *,
    offset: float = 0.0,
    block: float | None = None,
    name: str | None = None,
) -> Model:
    """Make a model of any callable or `torch.nn.Module`.

    `function` takes a float32 tensor [batch, samples] at `sample_rate` Hz, and returns
    [batch, frames, units] or a dict of such tensors by layer name. A module's submodules can be
    recorded too. Frame k is stamped k x hop + `offset` seconds, and the hop is measured.
    `block` declares a model that takes only one input length, in seconds.

    >>> model = wrap(lambda x: x.unfold(1, 3200, 320).mean(-1, keepdim=True), 16_000)
    """
    if not callable(function):
        raise EarspanError(f"wrap needs a function or a torch.nn.Module, not {function!r}.")
    check_number("sample_rate", sample_rate, 100, 1_000_000)
    check_number("offset", offset, -10, 10)
    if block is not None:
        check_number("block", block, 1, 600)
    # A bound method such as network.encode brings its module's mode and layers with it.
    owner = getattr(function, "__self__", function)
    module = owner if isinstance(owner, nn.Module) else None
    return Model(
        name=name or str(getattr(function, "__name__", type(function).__name__)),
        forward=function,
        sample_rate=int(sample_rate),
        offset=float(offset),
        block=block,
        module=module,
        taps=submodule_taps(module) if module is not None else {},
    )


def out_of_memory(error: Exception) -> bool:
    """Only torch's CUDA allocator has a type for it. All else has only a message to say so."""
    said = any(phrase in str(error).lower() for phrase in OUT_OF_MEMORY)
    return said or isinstance(error, torch.OutOfMemoryError | MemoryError)


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise EarspanError(
            f"model must come from earspan.load_model or earspan.wrap, not be a "
            f"{type(model).__name__}."
        )


def submodule_taps(module: nn.Module) -> dict[str, Tap]:
    return {
        name: Tap(part)
        for name, part in module.named_modules()
        if name and not isinstance(part, torch.jit.ScriptModule)  # these take no hooks
    }


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Put the global generators of Python, NumPy and torch back as they were."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with ExitStack() as restore, torch.random.fork_rng(devices):
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        yield


def _first_tensor(output: Any) -> Tensor | None:
    if isinstance(output, PackedSequence):
        return pad_packed_sequence(output, batch_first=True)[0]
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, tuple | list):
        return _first_tensor(output[0]) if output else None
    return torch.as_tensor(output) if isinstance(output, Tensor | np.ndarray) else None
