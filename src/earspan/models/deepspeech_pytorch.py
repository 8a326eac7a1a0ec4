"""Checkpoints of deepspeech.pytorch V3, read without running what they pickle."""

import pickle
import re
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

from earspan.errors import EarspanError
from earspan.models.architectures.blueprint import Blueprint

SPECTROGRAM = {
    "sample_rate": 16000,
    "window_size": 0.02,
    "window_stride": 0.01,
    "window": "hamming",
}
RENAMES = {
    r"conv\.seq_module\.([01])\.": r"conv1.\1.",
    r"conv\.seq_module\.3\.": "conv2.0.",
    r"conv\.seq_module\.4\.": "conv2.1.",
    r"\.rnn\.(.*)_reverse$": r".back.\1",
    r"\.rnn\.": ".ahead.",
    r"batch_norm\.module": "norm",
    r"fc\.0\.module\.0": "norm",
    r"fc\.0\.module\.1": "readout",
    **{rf"^rnns\.{index}\.": f"lstm{index + 1}." for index in range(5)},
}


class _Inert(OrderedDict[Any, Any]):
    """Stands in for every class and function that the file names, and only keeps their data."""

    def __new__(cls, *arguments: Any) -> Any:
        data: Any = OrderedDict()  # torch's restricted loader can fill no other type
        data.arguments = arguments
        return data


def read_deepspeech_pytorch(file: Path) -> tuple[Blueprint, dict[str, Tensor]]:
    try:
        names = get_unsafe_globals_in_checkpoint(file)
        with safe_globals([(type("Inert", (_Inert,), {}), name) for name in names]):
            content = torch.load(file, map_location="cpu", weights_only=True)
        theirs, settings = dict(content["state_dict"]), content["hyper_parameters"]
        blank, *labels = (str(label).lower() for label in _plain(settings["labels"]))
        spectrogram = _plain(settings["spect_cfg"])
    except (pickle.UnpicklingError, ValueError, RuntimeError, LookupError, TypeError) as error:
        raise EarspanError(
            f"{file} is damaged, or is no checkpoint of earspan or of deepspeech.pytorch V3."
        ) from error
    if spectrogram != SPECTROGRAM or blank != "_":
        raise EarspanError(
            f"{file} has the spectrogram {spectrogram} and the first label {blank!r}. Only "
            f"{SPECTROGRAM}, with the blank '_' first, can be loaded."
        )
    weights = {}
    for name, tensor in theirs.items():
        for old, new in RENAMES.items():
            name = re.sub(old, new, name)
        weights[name] = tensor
    units = weights["readout.weight"].shape[1]
    return Blueprint("deepspeech2", units, labels=("", *labels)), weights


def _plain(value: Any) -> Any:
    """The data in what stands in for an OmegaConf node, a dataclass or an enum."""
    state = getattr(value, "__dict__", {})
    for key in ("_content", "_val"):
        if key in state:
            return _plain(state[key])
    if state.get("arguments"):
        return state["arguments"][-1]
    if state:
        value = {name: each for name, each in state.items() if name != "arguments"}
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value
