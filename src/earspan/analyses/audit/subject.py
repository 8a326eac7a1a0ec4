"""A model made ready for an audit: its layers, its outputs and the sound that it is tested on."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from earspan.analyses.audit.sketches import Sketcher
from earspan.inputs.audio.recordings import Samples
from earspan.models.layers import Survey
from earspan.models.model import Model, first_tensor
from earspan.runtime.probe import random_model_error

LEVEL = 0.05
WHOLE_FRAMES_SECONDS = 2.4  # a whole number of all the usual frames
REPEATS_WITHIN = 1e-4  # of a layer's deviation


def with_real_outputs(model: Model) -> Model:
    """A complex output, such as an STFT's, becomes pairs of real numbers."""

    def real(tensor: Tensor) -> Tensor:
        return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor

    def real_output(output: Any) -> Any:
        if isinstance(output, Mapping):
            return {name: real_output(value) for name, value in output.items()}
        tensor = first_tensor(output)
        return None if tensor is None else real(tensor)

    taps = {name: replace(tap, after=tap.after or real) for name, tap in model.taps.items()}
    return replace(model, taps=taps, forward=lambda samples: real_output(model.forward(samples)))


def input_length(model: Model, span: int) -> int:
    """Room for a span of frames, and for all that they may hear."""
    if model.block:
        return round(model.block * model.sample_rate)
    step = round(WHOLE_FRAMES_SECONDS * model.sample_rate)
    return math.ceil(2 * span / step) * step


def noise(length: int) -> Samples:
    return LEVEL * np.random.default_rng(0).standard_normal(length, np.float32)


def outputs_of(found: Survey) -> list[str]:
    """What the model returns, or else its last main layer.

    One sample may turn over no code, so the layer before any codes counts too.
    """
    own = [name for name in found.defaults if name not in found.model.readouts]
    in_time = [name for name in own if name in found.layers]
    chosen = [layer.name for layer in found.select(in_time)]
    returned = [name for name in chosen if found.layers[name].returned]
    outputs, names = returned or chosen[-1:], list(found.layers)
    if any(found.layers[name].codes for name in outputs):
        hops = {found.layers[name].hop for name in outputs}
        before = [found.layers[name] for name in names[: names.index(outputs[-1])]]
        amounts = [layer.name for layer in before if not layer.codes and layer.hop in hops]
        return list(dict.fromkeys(amounts[-1:] + outputs))
    return outputs


def check_repeatable(sketcher: Sketcher) -> None:
    again = sketcher.of(sketcher.sound[None], sketcher.layers)
    changes = sketcher.change(sketcher.plain(len(sketcher.sound)), again)
    if any(change.max() > REPEATS_WITHIN for change in changes.values()):
        raise random_model_error(sketcher.model.name)
