"""`list_layers`: the table of what can be recorded."""

import pandas as pd

from earspan.models.attention_heads import heads_of
from earspan.models.layers import survey
from earspan.models.loading import model_of
from earspan.models.model import Model
from earspan.results.storage import StrPath


def list_layers(model: Model | StrPath) -> pd.DataFrame:
    """The layers that fire and can be recorded: `layer, units, frame_ms, default, heads`.

    Add `:input` to a module's name for its input, and `[0:64]` for those units alone. One that has
    `heads` also takes `:head0`, or `:head*` for each.
    """
    model = model_of(model)
    with model.evaluating(model.device):
        found = survey(model, model.device)
    defaults, rows = found.defaults, []
    for name, layer in found.layers.items():
        is_module = name in model.taps and name not in model.readouts
        heads = heads_of(model.taps[name].module) if is_module else None
        frame_ms = float(1000 * layer.hop / model.sample_rate)
        rows.append((name, layer.units, frame_ms, name in defaults, heads.count if heads else 0))
    return pd.DataFrame(rows, columns=["layer", "units", "frame_ms", "default", "heads"])
