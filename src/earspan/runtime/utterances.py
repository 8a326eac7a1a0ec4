"""The probe, for analyses that pass whole utterances through a model's own methods."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import torch

from earspan.errors import EarspanError, UnusableError
from earspan.inputs.audio.recordings import Recording, Samples
from earspan.models.layers import survey
from earspan.models.model import Model
from earspan.runtime.bands import Framing
from earspan.runtime.devices import batching
from earspan.runtime.probe import probe, random_model_error
from earspan.runtime.runner import Runner

PROBE_SECONDS = 4.8
SHORTEST_SECONDS = 0.1


def utterance_runner(model: Model, device: torch.device, recordings: Iterable[Recording]) -> Runner:
    """A runner that the probe has checked on the start of these recordings."""
    seconds = model.block or PROBE_SECONDS
    blocks = _two_blocks(recordings, model.sample_rate, seconds)
    try:
        found = survey(model, device, seconds)
        framing = Framing.of(model, found.select(None))
    except EarspanError:
        return _plain_runner(model, device, blocks)
    most = batching(model, device, found.largest, shortest=1)
    return probe(Runner(model, device, framing), blocks, most).runner


def _two_blocks(recordings: Iterable[Recording], sample_rate: int, seconds: float) -> Samples:
    """Speech and its reverse. A faint noise makes them differ even if the recordings are silent."""
    length = round(seconds * sample_rate)
    speech = np.zeros(0, np.float32)
    for recording in recordings:
        with suppress(UnusableError):
            stop = min(round(seconds * recording.sample_rate), recording.length)
            speech = np.concatenate([speech, recording.decode(sample_rate, 0, stop)])
        if len(speech) >= length:
            break
    block = np.resize(speech, length)
    noise = np.random.default_rng(0).standard_normal((2, length), np.float32)
    return np.stack([block, block[::-1]]) + 1e-4 * noise


def _plain_runner(model: Model, device: torch.device, blocks: Samples) -> Runner:
    """For a model with no layer that follows time, whose outputs can only be compared whole."""
    one, other, again = (
        model.run(torch.from_numpy(block[None]).to(device), [], lambda *_: None)
        for block in blocks[[0, 1, 0]]
    )
    for name, output in one.items():
        size = (output - other[name]).abs().max() if output.shape == other[name].shape else 0
        if output.shape != again[name].shape or (output - again[name]).abs().max() > 0.01 * size:
            raise random_model_error(model.name)
    return Runner(model, device, Framing.of(model, []))
