"""`layer_responses`: what layers put out for whole recordings, as a probe is fitted to."""

import numpy as np
import torch
import xarray as xr
from torch.nn.functional import pad

from earspan.analyses.responses.options import ResponseOptions
from earspan.errors import EarspanError, as_tuple
from earspan.inputs.audio.pool import LEVEL, SILENT
from earspan.inputs.audio.recordings import Recording
from earspan.inputs.corpus.corpus import load_corpus
from earspan.models.layers import Layer, survey
from earspan.models.loading import model_of
from earspan.models.model import Model
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.runtime.devices import choose_device, running
from earspan.runtime.transcribing import utterance


@function_of(ResponseOptions)
def layer_responses(options: ResponseOptions) -> list[dict[str, xr.DataArray]]:
    """For each recording, each layer's response [time, unit], with its time stamps in seconds.

    Recordings are brought to the level at which windows are measured. A model of one input length
    hears only that much of each. All responses are held in memory.
    """
    model, names = model_of(options.model).with_parts(as_tuple(options.layers))
    recordings = load_corpus(options.audio, sample_rate=options.sample_rate).recordings
    device, found = choose_device(model, options.device), []
    with running(model, device), progress_bar("Listening", show=options.progress) as report:
        layers = survey(model, device).select(names)
        for recording in recordings:
            found.append(_responses(model, layers, recording, device))
            report(len(found), len(recordings))
    return found


def _responses(
    model: Model, layers: list[Layer], recording: Recording, device: torch.device
) -> dict[str, xr.DataArray]:
    try:
        samples = torch.from_numpy(utterance(recording, model))
    except EarspanError as error:
        raise EarspanError(f"{recording.name} cannot be used: {error}.") from error
    samples, seconds = samples * LEVEL / max(float(samples.std()), SILENT), recording.seconds
    if model.block:
        samples = pad(samples, (0, round(model.block * model.sample_rate) - len(samples)))
    by_name, responses = {layer.name: layer for layer in layers}, {}

    def keep(name: str, output: torch.Tensor) -> None:
        if layer := by_name.get(name):
            frames = layer.arrange(output, 1)[0].reshape(-1, layer.units).cpu()
            times = model.offset + np.arange(len(frames)) * float(layer.hop / model.sample_rate)
            values = (frames if layer.codes else frames.float()).numpy()[times < seconds]
            responses[name] = xr.DataArray(
                values, {"time": times[times < seconds]}, ("time", "unit")
            )

    taps = [layer.name for layer in layers if not layer.returned]
    for name, output in model.run(samples[None].to(device), taps, keep).items():
        keep(name, output)
    return {name: responses[name] for name in by_name}
