"""PyTCI at its best use: all layers in one callable, one duration at a time, on any GPU.

Each duration's peaks and cost are saved as it ends, so a long comparison can be taken up again.
"""

import resource
import sys
import time
import types
from pathlib import Path

import numpy as np
import soundfile
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RATE = 16_000
FRAME_RATE = 50
# wav2vec2's 10,528 units need over 24 GB in one piece. The small model's 5,213 go in one.
UNITS_AT_ONCE = 5_300


def import_pytci(checkout):
    # PyTCI imports torchaudio for loading and effects only, and neither is used here.
    sys.modules["torchaudio"] = types.ModuleType("torchaudio")
    sys.path.insert(0, str(checkout))
    from PyTCI import tci

    del sys.modules["torchaudio"]
    return tci


def draw_excerpts(audio, count, seconds=2.52):
    """Excerpts [samples, 1] from random places in a 16 kHz corpus, at earspan's level."""
    rng = np.random.default_rng(0)
    length = round(seconds * RATE)
    files = sorted(Path(audio).rglob("*.flac"))
    places = [
        (file, start)
        for file in files
        for start in range(0, soundfile.info(file).frames - length, length)
    ]
    excerpts = []
    for index in rng.choice(len(places), count, replace=False):
        file, start = places[index]
        samples = soundfile.read(file, dtype="float32")[0]
        samples *= 0.05 / samples.std()
        excerpts.append(torch.from_numpy(samples[start : start + length, None].copy()))
    return excerpts


def wav2vec2_layers():
    from transformers import Wav2Vec2ForCTC

    model = Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h").eval().to(DEVICE)
    front = []
    model.wav2vec2.feature_extractor.register_forward_hook(lambda _, __, out: front.append(out))

    def respond(samples):
        samples = (samples - samples.mean()) / samples.std()
        # Without 80 more samples the model gives one frame fewer than PyTCI expects.
        out = model(torch.nn.functional.pad(samples.T, (0, 80)), output_hidden_states=True)
        return torch.cat([front.pop().mT, *out.hidden_states, out.logits.log_softmax(-1)], -1)[0]

    return respond


def deepspeech2_layers(network):
    outputs = []
    network.to(DEVICE)
    for name in network.layer_names:
        network.get_submodule(name).register_forward_hook(lambda _, __, out: outputs.append(out))

    def respond(samples):
        outputs.clear()
        network(samples.T)
        layers = [out.flatten(1, 2).mT if out.ndim == 4 else out for out in outputs]
        return torch.cat(layers, -1)[0, : len(samples) * FRAME_RATE // RATE]

    return respond


def run(tci, respond, excerpts, durations, out):
    """Save each duration's peak correlations, seconds, peak memory and audio fed in `out`."""
    out.mkdir(parents=True, exist_ok=True)
    fed = []

    def counted(samples):
        fed.append(len(samples) / RATE)
        return respond(samples)

    for duration in sorted(durations, reverse=True):
        file = out / f"{duration:.2f}.npz"
        if file.exists():
            continue
        fed.clear()
        start = time.perf_counter()
        peaks = _peaks(tci, counted, excerpts, duration)
        np.savez(
            file,
            peaks=peaks,
            seconds=time.perf_counter() - start,
            audio=sum(fed),
            memory=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        )


def _peaks(tci, respond, excerpts, duration):
    sequences = tci.generate_sequence_pair(excerpts, RATE, duration)
    first, second = tci.infer_sequence_pair(
        respond, sequences, duration, in_sr=RATE, out_sr=FRAME_RATE, device=DEVICE
    )
    peaks = []
    for pair in zip(first.split(UNITS_AT_ONCE, 1), second.split(UNITS_AT_ONCE, 1), strict=True):
        aligned = tci.rearrange_sequence_pair(pair, FRAME_RATE, duration)
        peaks.append(tci.cross_context_corrs([aligned], batch_size=100, device=DEVICE)[0].max(0))
        del aligned
    return np.concatenate(peaks)
