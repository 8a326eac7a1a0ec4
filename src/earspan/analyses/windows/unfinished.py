"""The state of an unfinished measurement on disk, as safetensors with a JSON header."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from earspan.analyses.windows import format1
from earspan.analyses.windows.experiment import Decided, Experiment
from earspan.analyses.windows.rounds import Round
from earspan.analyses.windows.schedule import Schedule
from earspan.errors import EarspanError
from earspan.results.checksums import checksum
from earspan.results.storage import atomic, check_writable, utf8_path

FORMAT_VERSION = 2
FILE_NAME = "checkpoint.safetensors"


class StaleRunError(EarspanError):
    """The run cannot be continued: its file is damaged, or belongs to another measurement."""


def identity(experiment: Experiment) -> dict[str, Any]:
    """All that two runs must share for their moments to be added."""
    runner, model, words = experiment.runner, experiment.runner.model, experiment.stimuli.words
    facts = experiment.options.settings() | {
        "audio": [experiment.pool.checksum, int(experiment.pool.lengths.sum())],
        "words": None if words is None else zlib.crc32(words.data),
        "layers": [
            [each.name, each.units, str(each.hop)] for each in runner.framing.layers.values()
        ],
        "model weights": model.checksum(),
        "model timing": [model.sample_rate, runner.framing.placed_by],
        "number format": runner.execution.bfloat16_layers,
        "design": asdict(replace(experiment.design, most_segments=None)),  # the words give that
        "durations": experiment.durations,
        "stretch": experiment.options.factors,
    }
    return dict(json.loads(json.dumps(facts)))


def differences(one: dict[str, Any], other: dict[str, Any]) -> str:
    return ", ".join(name for name in one | other if one.get(name) != other.get(name))


def decided_in(folder: Path) -> Decided | None:
    """What the unfinished run in this folder has settled, if there is one."""
    if not (folder / FILE_NAME).exists():
        return None
    with _opened(folder / FILE_NAME) as (header, _):
        stored = header["identity"]
        return Decided(
            **header["decided"],
            layers=[name for name, *_ in stored["layers"]],
            offset=stored["model timing"][1],
            bfloat16=bool(stored["number format"]),
        )


class UnfinishedRun:
    def __init__(self, folder: Path, experiment: Experiment) -> None:
        self.path, self.experiment = folder / FILE_NAME, experiment
        self.identity = identity(experiment)
        check_writable([self.path], overwrite=True)

    def save(self, tensors: dict[str, Tensor], schedule: Schedule) -> None:
        whole_frames, trimmed_layers, *_ = self.experiment.decided  # the identity has the rest
        header = {
            "format": FORMAT_VERSION,
            "identity": self.identity,
            "decided": {"whole_frames": whole_frames, "trimmed_layers": trimmed_layers},
            "schedule": asdict(schedule),
        }
        tensors = tensors | {"signature": torch.from_numpy(self.experiment.profile.signature)}
        header["checksums"] = {name: checksum([tensor]) for name, tensor in tensors.items()}
        with atomic(self.path) as (draft,):
            try:
                save_file(tensors, draft, metadata={"earspan": json.dumps(header)})
            except SafetensorError as error:
                raise OSError(str(error)) from error

    def schedule(self) -> Schedule | None:
        """That of the stored run, if there is one. Refuses one of another measurement."""
        if not self.path.exists():
            return None
        with _opened(self.path) as (header, file):
            model, checksum = self.experiment.runner.model, header["identity"]["model weights"]
            if header["format"] == 1 and format1.may_be_checksum(checksum, model):
                header["identity"]["model weights"] = self.identity["model weights"]
            # Format 1 had another decoder, which gives other samples of a lossy file.
            redecoded = (
                header["format"] == 1 and header["identity"]["audio"] != self.identity["audio"]
            )
            if redecoded:
                header["identity"]["audio"][0] = self.identity["audio"][0]
            if changed := differences(header["identity"], self.identity):
                raise stale(self.path, f"belongs to another measurement. These differ: {changed}")
            if header["format"] == 1 and any(
                band.codes for band in self.experiment.runner.framing.bands
            ):
                raise stale(self.path, "took integer codes as amounts, so its sums are wrong")
            # A function has no weights to compare, but its responses to the probe show a change.
            ours, theirs = self.experiment.profile.signature, file.get_tensor("signature").numpy()
            changed_units = (np.abs(theirs - ours) > (0.1 if redecoded else 0.01) * ours[0]).any(0)
            # Units that hold little but rounding differ from one processor to the next.
            if changed_units.mean() > 0.01:
                raise stale(self.path, "belongs to another model: its responses have changed")
            framing = self.experiment.runner.framing
            for name, layer in framing.layers.items():
                if layer.readout and changed_units[framing.columns[name]].mean() > 0.01:
                    raise stale(self.path, f"belongs to another readout: '{name}' has changed")
            stored = header["schedule"]
            return Schedule(**stored | {"rounds": [Round(*each) for each in stored["rounds"]]})

    def load(self, tensors: dict[str, Tensor]) -> None:
        """Fill `tensors`, which must be those of the stored schedule."""
        with _opened(self.path) as (header, file):
            if header["format"] == 1:
                format1.load(file, header, tensors, self.experiment.runner.framing.bands)
                return
            for name, tensor in tensors.items():
                tensor.copy_(file.get_tensor(name))
                if checksum([tensor]) != header["checksums"][name]:
                    raise ValueError(f"its sums '{name}' have changed since they were saved")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    """The header in today's form, and the file."""
    try:
        with utf8_path(path) as readable_path, safe_open(readable_path, "pt") as file:
            header = json.loads(file.metadata()["earspan"])
            if header["format"] > FORMAT_VERSION:
                raise stale(path, "was written by a later earspan")
            yield format1.migrated(header) if header["format"] == 1 else header, file
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise stale(path, f"is damaged ({error})") from error


def stale(path: Path, reason: str) -> StaleRunError:
    return StaleRunError(
        f"The unfinished run in {path} {reason}. Use another folder, or delete it to start anew."
    )
