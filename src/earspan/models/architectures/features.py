"""What the recognisers hear. Padding in a batch never changes an utterance's features."""

import torch
from torch import Tensor
from torch.nn import functional

from earspan.models.architectures.blueprint import SAMPLE_RATE

HOP, BINS, BANDS = 160, 161, 40


def frame_counts(samples: Tensor, lengths: Tensor | None, stack: int = 1) -> Tensor:
    """The frames in each row of [batch, samples], at `stack` x 10 ms."""
    if lengths is None:
        lengths = torch.full([len(samples)], samples.shape[1], device=samples.device)
    return lengths // HOP // stack + 1


def real_frames(counts: Tensor, frames: int) -> Tensor:
    """[batch, frames], false in the padding."""
    return torch.arange(frames, device=counts.device) < counts[:, None]


def spectrogram(samples: Tensor, lengths: Tensor | None) -> Tensor:
    """log1p magnitudes [batch, 161, frames], with one mean and deviation for each input."""
    magnitude = _magnitude(samples, 320).log1p()
    real = real_frames(frame_counts(samples, lengths), magnitude.shape[-1])[:, None]
    return _standardized(magnitude, real, (1, 2))


def filterbank(samples: Tensor, lengths: Tensor | None) -> Tensor:
    """40 log mel bands and energy with two derivatives, [batch, 123, frames], each standardized."""
    with torch.autocast(samples.device.type, enabled=False):
        power = _magnitude(samples, 400).square()
        hertz = torch.linspace(0, SAMPLE_RATE / 2, power.shape[1], device=samples.device)
        mels = (hertz / 700).log1p()
        centres = torch.arange(1, BANDS + 1, device=samples.device)[:, None]
        triangles = (1 - (mels / mels[-1] * (BANDS + 1) - centres).abs()).clamp(min=0)
        energies = torch.cat([triangles @ power, power.sum(1, keepdim=True)], 1)
    real = real_frames(frame_counts(samples, lengths), power.shape[-1])[:, None]
    parts = [_standardized((energies + 1e-6).log(), real, (2,))]
    for _ in range(2):
        padded = functional.pad(parts[-1], (1, 1))
        parts.append(_standardized(padded[..., 2:] - padded[..., :-2], real, (2,)))
    return torch.cat(parts, 1)


def stacked(features: Tensor, stack: int) -> Tensor:
    """[batch, bands, frames] as [batch, frames / stack, stack x bands]."""
    padded = functional.pad(features, (0, -features.shape[-1] % stack))
    return padded.mT.reshape(len(features), -1, stack * features.shape[1])


def _magnitude(samples: Tensor, size: int) -> Tensor:
    window = torch.hamming_window(size, device=samples.device)
    spectrum = torch.stft(
        samples, size, HOP, window=window, pad_mode="constant", return_complex=True
    )
    return spectrum.abs()


def _standardized(values: Tensor, real: Tensor, axes: tuple[int, ...]) -> Tensor:
    count = real.expand_as(values).sum(axes, keepdim=True)
    centred = (values - (values * real).sum(axes, keepdim=True) / count) * real
    variance = centred.square().sum(axes, keepdim=True) / (count - 1).clamp(min=1)
    return centred * (variance + 1e-12).rsqrt()
