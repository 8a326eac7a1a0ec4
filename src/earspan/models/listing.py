"""`list_layers`: the table of what can be recorded."""

import pandas as pd

from earspan.models.layers import survey
from earspan.models.loading import model_of
from earspan.models.model import Model
from earspan.results.storage import StrPath


def list_layers(model: Model | StrPath) -> pd.DataFrame:
    """The layers that fire and can be recorded: `layer, units, frame_ms, default`."""
    model = model_of(model)
    with model.evaluating(model.device):
        found = survey(model, model.device)
    defaults = found.defaults
    return pd.DataFrame(
        [
            (name, layer.units, float(1000 * layer.hop / model.sample_rate), name in defaults)
            for name, layer in found.layers.items()
        ],
        columns=["layer", "units", "frame_ms", "default"],
    )
