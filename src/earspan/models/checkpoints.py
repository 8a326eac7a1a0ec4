"""The files of a trained recogniser: one JSON configuration, and safetensors for each epoch."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from earspan.errors import EarspanError
from earspan.models.architectures.blueprint import Blueprint
from earspan.models.architectures.building import FAMILIES, as_model, build
from earspan.models.architectures.network import Network
from earspan.models.deepspeech_pytorch import read_deepspeech_pytorch
from earspan.models.model import Model
from earspan.results.checksums import checksum
from earspan.results.storage import StrPath, as_path, atomic, utf8_path

CONFIGURATION, FORMAT_VERSION = "recogniser.json", 1


def is_checkpoint(path: Path) -> bool:
    return path.is_file() or (path / CONFIGURATION).is_file()


def list_epochs(folder: StrPath) -> list[Path]:
    """The checkpoints of each epoch in a folder from `train`, from epoch 1 on."""
    return [file for epoch, file in numbered_epochs(as_path(folder)).items() if epoch]


def numbered_epochs(folder: Path) -> dict[int, Path]:
    files = folder.glob("epoch-*.safetensors")
    found = {int(m[1]): file for file in files if (m := re.fullmatch(r"epoch-(\d+)", file.stem))}
    return dict(sorted(found.items()))


def save_epoch(network: Network, folder: Path, epoch: int) -> None:
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    with atomic(folder / f"epoch-{epoch:04d}.safetensors") as (draft,):
        draft.write_bytes(save(weights, {"checksum": _checksum(weights)}))


def configuration_of(blueprint: Blueprint, training: dict[str, Any]) -> dict[str, Any]:
    content = {"format_version": FORMAT_VERSION, "blueprint": asdict(blueprint)}
    return json.loads(json.dumps(content | {"training": training}))


def read_configuration(folder: Path) -> dict[str, Any]:
    file = folder / CONFIGURATION
    try:
        content = json.loads(file.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise EarspanError(f"{file} was written by a later earspan. Upgrade to open it.")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise EarspanError(f"Cannot read the configuration {file}: {error}") from error
    return content


def load_checkpoint(path: Path, *, untrained: bool) -> Model:
    """A folder gives its last epoch, if its run has finished."""
    file = _last_epoch(path) if path.is_dir() else path
    try:
        if file.suffix.lower() == ".safetensors":
            fields = read_configuration(file.parent)["blueprint"]
            blueprint = Blueprint(**fields | {"labels": tuple(fields["labels"])})
            weights = _read_weights(file)
        else:
            blueprint, weights = read_deepspeech_pytorch(file)
        with torch.device("meta"):  # so that a wrong size is found before it is allocated
            FAMILIES[blueprint.family](blueprint).load_state_dict(weights, assign=True)
    except (SafetensorError, OSError, RuntimeError, KeyError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split())[:300]
        raise EarspanError(f"{file} is damaged, or is not a whole recogniser: {reason}") from error
    network = build(blueprint, torch.initial_seed())
    if not untrained:
        network.load_state_dict(weights)
    return as_model(network, str(path), file.stem)


def _checksum(weights: dict[str, torch.Tensor]) -> str:
    return str(checksum(weights[name] for name in sorted(weights)))


def _read_weights(file: Path) -> dict[str, torch.Tensor]:
    with utf8_path(file) as path, safe_open(path, "pt") as opened:
        stored = (opened.metadata() or {}).get("checksum")  # the first files had none
        weights = load_file(path)
    if stored not in (None, _checksum(weights)):
        raise ValueError("its weights have changed since they were saved")
    return weights


def _last_epoch(folder: Path) -> Path:
    epochs, planned = numbered_epochs(folder), read_configuration(folder).get("epochs", 1)
    if (last := max(epochs, default=0)) < planned:
        raise EarspanError(
            f"The run in {folder} has done {last} of its {planned} epochs. Run it again to finish "
            "it, or name one of its epoch-NNNN.safetensors files."
        )
    return epochs[last]
