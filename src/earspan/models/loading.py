"""From what a user types for MODEL to a model."""

import inspect
import os
import runpy
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from earspan.errors import EarspanError, check_seed
from earspan.models import checkpoints, exported
from earspan.models.model import Model, random_state_kept
from earspan.models.wrapping import wrap
from earspan.results.storage import StrPath


def load_model(
    source: StrPath,
    *,
    revision: str | None = None,
    sample_rate: int | None = None,
    inputs: Mapping[str, Any] | None = None,
    untrained: bool = False,
    seed: int = 0,
) -> Model:
    """Load a Hugging Face id or folder, a checkpoint, an exported file, or `file.py:name`.

    `revision` is a commit, tag or branch of a Hugging Face id. An ONNX or TorchScript file is given
    audio at `sample_rate`, and `inputs` by name for all else that it takes.

    A checkpoint is a folder from `train`, one epoch's file in it, or a deepspeech.pytorch file.
    `name` is a model from `earspan.wrap`, a module, a function of audio, or a class or function
    without arguments that makes one of these. `untrained` gives the same architecture fresh
    weights, drawn from `seed`.
    """
    if not isinstance(source, str | os.PathLike):
        raise EarspanError("load_model takes a name or a path. Give an object to earspan.wrap.")
    check_seed(seed)
    source = os.path.expanduser(source)
    path, in_python = Path(source), source.endswith(".py") or ".py:" in source
    is_exported = not in_python and exported.is_exported(path)
    if revision is not None and (in_python or is_exported or path.exists()):
        raise EarspanError(f"revision is for a Hugging Face id, and {source} is a path.")
    if inputs and not (is_exported and isinstance(inputs, Mapping)):
        raise EarspanError("inputs is a dict of values by name, for an ONNX or TorchScript file.")

    with _seeded(seed):
        if in_python:
            model = _load_file(source, untrained, seed)
        elif is_exported:
            if untrained:
                raise EarspanError(f"{source} has no code to draw fresh weights with.")
            model = exported.load_exported(path, sample_rate, inputs or {})
        elif checkpoints.is_checkpoint(path):
            model = checkpoints.load_checkpoint(path, untrained=untrained)
        else:
            from earspan.models.huggingface import load_huggingface

            model = load_huggingface(source, revision, untrained=untrained)
    if sample_rate not in (None, model.sample_rate):
        raise EarspanError(
            f"{source} takes audio at {model.sample_rate} Hz, not {sample_rate}. Leave sample_rate "
            "out, and recordings are resampled to that."
        )
    return replace(model, name=f"{source} (untrained)" if untrained else source)


def model_of(model: object, argument: str = "model") -> Model:
    """A model as it is, or else the one that it names."""
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    if not isinstance(model, Model):
        raise EarspanError(
            f"{argument} must be a name, or come from earspan.load_model or earspan.wrap, not be a "
            f"{type(model).__name__}."
        )
    return model


def _load_file(source: str, untrained: bool, seed: int) -> Model:
    with _own_gpu():
        if torch.cuda.is_available():
            torch.cuda.manual_seed(seed)  # the file may draw weights there
        model = _placeable(_load_python(source))
    if untrained:
        _reset_weights(model, seed)
    return model


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with random_state_kept():
        torch.default_generator.manual_seed(seed)
        yield


def _own_gpu() -> AbstractContextManager[Any]:
    """While this is entered, a bare "cuda" is the GPU that torchrun gave this process."""
    if not torch.cuda.is_available():
        return nullcontext()
    index = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
    # A run on the processor may have more processes than there are GPUs.
    return torch.cuda.device(index) if index < torch.cuda.device_count() else nullcontext()


def _placeable(model: Model) -> Model:
    """A file's model, ready for its process's GPU.

    A module is moved there. A function cannot be, so its own "cuda" must mean that GPU.
    """
    if model.module is not None and model.input_device is None:
        return replace(model, movable=True)

    def forward(samples: Tensor) -> Any:
        with _own_gpu():
            return model.forward(samples)

    return replace(model, forward=forward)


def _load_python(source: str) -> Model:
    if source.endswith(".py"):
        raise EarspanError(f"Name the model in that file too, as in {source}:model.")
    file, _, name = source.rpartition(":")
    if not Path(file).is_file():
        raise EarspanError(f"There is no file {file}.")
    folder = str(Path(file).resolve().parent)
    sys.path.insert(0, folder)  # as `python file.py` would, so that it finds its neighbours
    try:
        found = runpy.run_path(file, run_name=f"earspan_user_{Path(file).stem}").get(name)
        if _is_factory(found):
            found = found()  # type: ignore[misc]
    except Exception as error:
        raise EarspanError(f"Running {source} failed: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    if isinstance(found, Model):
        return found
    if not callable(found):
        raise EarspanError(f"{file} has no model, module or function named '{name}'.")
    return wrap(found, getattr(found, "sample_rate", 16_000))


def _is_factory(found: object) -> bool:
    if not inspect.isfunction(found):
        return inspect.isclass(found)
    return all(p.default is not p.empty for p in inspect.signature(found).parameters.values())


def _reset_weights(model: Model, seed: int) -> None:
    """Draw fresh weights on the processor, since each device has its own random numbers."""
    module = model.module or nn.Module()
    before = {name: weight.detach().clone() for name, weight in module.named_parameters()}
    if not before:
        raise EarspanError("Only a torch.nn.Module with parameters can be loaded untrained.")
    # The file has drawn from `seed`, more or less by its device, so these take a stream apart.
    fresh_seed = int(np.random.SeedSequence(seed).generate_state(1)[0])
    home = next(module.parameters()).device
    module.cpu()
    with _seeded(fresh_seed):
        for part in module.modules():
            for method in ("reset_parameters", "_reset_parameters"):
                getattr(part, method, lambda: None)()
    module.to(home)
    for name, weight in module.named_parameters():
        if weight.unique().numel() > 1 and weight.cpu().equal(before[name].cpu()):
            raise EarspanError(
                f"Cannot draw fresh weights for {name}: its module has no reset_parameters(). "
                "Add that method, or build the untrained model in your file."
            )
