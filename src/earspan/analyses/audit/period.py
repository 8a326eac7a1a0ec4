"""The period of a model that works in chunks."""

import math

import torch

from earspan.analyses.audit.bounds import Search
from earspan.analyses.audit.cuts import FUTURE, PAST, Cuts
from earspan.analyses.audit.sketches import Sketcher
from earspan.analyses.audit.subject import input_length, noise
from earspan.models.layers import Layer
from earspan.models.model import Model


def chunk_period(model: Model, layer: Layer, device: torch.device, span: int) -> int | None:
    """In samples, if some of this layer's frames hear farther than others, up to `span`."""
    sketcher = Sketcher(model, {layer.name: layer}, device, noise(input_length(model, span)))
    for side in (FUTURE, PAST):
        search = Search(Cuts(sketcher, side, span, lambda: None).begin())
        period = search.period(layer.name, search.bounds([layer.name])[layer.name])
        if not math.isnan(period):
            return round(period)
    return None
