"""Models that were exported to one file: ONNX and TorchScript."""

import copy
import hashlib
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from earspan.errors import EarspanError, EarspanWarning, extra
from earspan.models.model import Model
from earspan.models.wrapping import wrap

USUAL_RATE = 16_000
CHECKPOINT_SUFFIXES = (".ckpt", ".safetensors")  # a file named so is never run as a program
NUMPY_TYPES = {"float": "float32", "double": "float64"}  # ONNX's other names are NumPy's
STATE_ADVICE = (
    "A model that takes a chunk at a time, and keeps state, is given to "
    "earspan.wrap(step, chunk=SECONDS, reset=...)."
)


def is_exported(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" or _is_torchscript(path)


def load_exported(path: Path, sample_rate: int | None, inputs: Mapping[str, Any]) -> Model:
    """`inputs` are the values of all that it takes beside the audio."""
    if not path.is_file():
        raise EarspanError(f"There is no file {path}.")
    load = _load_onnx if path.suffix.lower() == ".onnx" else _load_torchscript
    model = load(path, USUAL_RATE if sample_rate is None else sample_rate, inputs)
    if sample_rate is None:
        message = f"{path} is given audio at 16 kHz. If it takes another rate, set sample_rate."
        warnings.warn(message, EarspanWarning, stacklevel=3)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    given = "".join(f" {name}={value}" for name, value in sorted(inputs.items()))
    return replace(model, revision=f"sha256:{digest[:16]}{given}")


def _is_torchscript(path: Path) -> bool:
    if path.suffix.lower() in CHECKPOINT_SUFFIXES or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())


def _load_torchscript(path: Path, sample_rate: int, inputs: Mapping[str, Any]) -> Model:
    try:
        with warnings.catch_warnings(action="ignore"):  # that the format is out of favour
            module = torch.jit.load(path, map_location="cpu")
        _, _, *others = module.forward.schema.arguments  # after self and the audio
    except (RuntimeError, AttributeError, ValueError) as error:
        raise EarspanError(f"Cannot load {path} as TorchScript: {error}") from error
    needed = [each.name for each in others if not each.has_default_value()]
    _check_inputs(path, inputs, [each.name for each in others], needed)
    tensors = [each.name for each in others if "Tensor" in str(each.type)]

    def forward(samples: Tensor) -> Any:
        given = {
            name: torch.as_tensor(value, device=samples.device) if name in tensors else value
            for name, value in inputs.items()
        }
        # A copy starts every input from the state in the file.
        fresh = copy.deepcopy(module) if hasattr(module, "reset_states") else module
        try:
            output = fresh(samples, **given)
        except torch.jit.Error as error:  # the model's own refusal, after a long traceback
            reason = str(error).strip().splitlines()[-1]
            raise EarspanError(f"{path} refuses its input: {reason}. {STATE_ADVICE}") from error
        several = isinstance(output, tuple | list)
        return {f"output_{index}": each for index, each in enumerate(output)} if several else output

    return replace(wrap(module, sample_rate), forward=forward, movable=True)


def _load_onnx(path: Path, sample_rate: int, inputs: Mapping[str, Any]) -> Model:
    with extra("onnx"):
        import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no other base
        raise EarspanError(f"Cannot load {path} as ONNX: {error}") from error
    declared = {each.name: each for each in session.get_inputs()}
    audio = next((each for each in declared.values() if _is_waveform(each, inputs)), None)
    if audio is None:
        shapes = ", ".join(f"{each.name} {each.shape}" for each in declared.values())
        raise EarspanError(
            f"{path} takes no waveform: its inputs are {shapes}. Compute its features in a "
            "function, and give that to earspan.wrap."
        )
    if any("state" in name for name in declared):
        raise EarspanError(f"{path} takes its state as an input. {STATE_ADVICE}")
    others = [name for name in declared if name != audio.name]
    _check_inputs(path, inputs, others, needed=others)
    constants = {name: _as_declared(path, value, declared[name]) for name, value in inputs.items()}
    names = [each.name for each in session.get_outputs()]

    def forward(samples: Tensor) -> dict[str, Tensor]:
        """One input at a time, since many graphs take no batch."""
        shape = [1] * (len(audio.shape) - 1) + [-1]
        rows = samples.cpu().numpy().astype(_numpy_type(audio))
        outputs = [session.run(names, constants | {audio.name: row.reshape(shape)}) for row in rows]
        by_name = zip(names, zip(*outputs, strict=True), strict=True)
        return {name: torch.from_numpy(np.stack(arrays)) for name, arrays in by_name}

    fixed = audio.shape[-1] if isinstance(audio.shape[-1], int) else None
    if fixed and fixed < sample_rate:
        raise EarspanError(f"{path} takes only {fixed} samples at a time. {STATE_ADVICE}")
    return wrap(forward, sample_rate, block=fixed / sample_rate if fixed else None)


def _is_waveform(declared: Any, given: Mapping[str, Any]) -> bool:
    """Whether this input holds floats, as [samples], [batch, samples] or [batch, 1, samples]."""
    shape, floats = declared.shape, _numpy_type(declared).startswith("float")
    mono = len(shape) in (1, 2) or (len(shape) == 3 and shape[1] == 1)
    return declared.name not in given and floats and mono and shape[-1] != 1


def _numpy_type(declared: Any) -> str:
    name = declared.type.removeprefix("tensor(").removesuffix(")")
    return NUMPY_TYPES.get(name, name)


def _as_declared(path: Path, value: Any, declared: Any) -> np.ndarray:
    try:
        return np.array(value, _numpy_type(declared), ndmin=len(declared.shape))
    except (TypeError, ValueError):
        problem = f"The input '{declared.name}' of {path} takes a {declared.type}, not {value!r}."
        raise EarspanError(problem) from None


def _check_inputs(
    path: Path, given: Mapping[str, Any], known: list[str], needed: list[str]
) -> None:
    if unknown := [name for name in given if name not in known]:
        raise EarspanError(
            f"{path} has no input '{unknown[0]}'. Beside the audio it takes: "
            f"{', '.join(known) or 'nothing'}."
        )
    if missing := [name for name in needed if name not in given]:
        raise EarspanError(
            f"{path} also needs {', '.join(missing)}. Give each as inputs={{'{missing[0]}': VALUE}}"
            f", or as --inputs {missing[0]}=VALUE."
        )
