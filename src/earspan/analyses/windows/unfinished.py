"""The state of an unfinished measurement on disk, as safetensors with a JSON header."""

import json
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from earspan.analyses.windows.experiment import Experiment
from earspan.errors import EarspanError
from earspan.results.storage import atomic, check_writable

FORMAT_VERSION = 1
FILE_NAME = "checkpoint.safetensors"


class StaleRunError(EarspanError):
    """The checkpoint cannot be continued: it is damaged, or belongs to another measurement."""


def identity(experiment: Experiment) -> dict[str, Any]:
    """All that two runs must share for their moments to be added."""
    runner, model = experiment.runner, experiment.runner.model
    words = experiment.stimuli.words
    facts = {
        **experiment.options.settings(),
        "audio": [experiment.pool.checksum, experiment.pool.lengths.sum()],
        "words": None if words is None else zlib.crc32(words.data),
        "layers": [
            [layer.name, layer.units, str(layer.hop)] for layer in runner.framing.layers.values()
        ],
        "model weights": model.checksum(),
        "model timing": [model.sample_rate, model.offset],
        "number format": runner.execution.bfloat16_layers,
        "design": asdict(experiment.design),
    }
    facts |= {"durations": experiment.durations, "stretch": experiment.options.factors}
    return dict(json.loads(json.dumps(facts, default=lambda value: value.item())))


def differences(one: dict[str, Any], other: dict[str, Any]) -> str:
    return ", ".join(name for name in one | other if one.get(name) != other.get(name))


class UnfinishedRun:
    def __init__(self, folder: Path, experiment: Experiment) -> None:
        self.path = folder / FILE_NAME
        self.identity = identity(experiment)
        self.signature = experiment.profile.signature
        check_writable([self.path], overwrite=True)

    def save(self, tensors: list[Tensor], schedule: dict[str, Any]) -> None:
        header = {"format": FORMAT_VERSION, "identity": self.identity, "schedule": schedule}
        named = {str(index): tensor for index, tensor in enumerate(tensors)}
        named["signature"] = torch.from_numpy(self.signature)
        with atomic(self.path) as (draft,):
            try:
                save_file(named, draft, metadata={"earspan": json.dumps(header)})
            except SafetensorError as error:
                raise OSError(str(error)) from error

    def load(self, tensors: list[Tensor]) -> dict[str, Any] | None:
        """Fill `tensors` and return the schedule, if a checkpoint exists."""
        if not self.path.exists():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                header = json.loads(file.metadata()["earspan"])
                self._check(header, file.get_tensor("signature").numpy())
                for index, tensor in enumerate(tensors):
                    tensor.copy_(file.get_tensor(str(index)))
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise self._stale(f"is damaged ({error})") from error
        return dict(header["schedule"])

    def _check(self, header: dict[str, Any], signature: Any) -> None:
        if header["format"] > FORMAT_VERSION:
            raise self._stale("was written by a later earspan")
        if changed := differences(header["identity"], self.identity):
            raise self._stale(f"belongs to another measurement. These differ: {changed}")
        # A function has no weights to compare, but its responses to the probe show a change.
        changed = np.abs(signature - self.signature) > 0.01 * self.signature[0]
        # Units that hold little but rounding differ from one processor to the next.
        if changed.any(0).mean() > 0.01:
            raise self._stale("belongs to another model: its responses have changed")

    def _stale(self, reason: str) -> StaleRunError:
        return StaleRunError(
            f"The checkpoint {self.path} {reason}. Use another folder, or delete it to start anew."
        )
