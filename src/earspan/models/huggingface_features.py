"""The input features of Hugging Face models, computed where the samples are.

transformers' extractors work in NumPy, so a GPU would wait while its samples went to the
processor and back. The formulas here are theirs in torch, in float32 since MPS has no float64.
"""

import inspect
import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers.audio_utils import mel_filter_bank

logger = logging.getLogger(__name__)

Formula = Callable[[Tensor], Tensor]
"""From samples [batch, samples] to features, laid out as the model takes them."""

UNPADDED = {"padding": "longest", "truncation": False, "return_attention_mask": True}
TOLERANCE = 1e-3  # features have a deviation of about 1
VARIANCE_FLOOR = 1e-7
KALDI_FRAME, KALDI_HOP, KALDI_FFT = 400, 160, 512  # samples
PREEMPHASIS = 0.97


class Features:
    """A model's feature extractor, as a function of [batch, samples] on any device.

    The processor uses the extractor itself. Another device uses a formula in torch, if that
    gives the extractor's features for a little noise there.
    """

    def __init__(self, extractor: Any) -> None:
        self.extractor = extractor
        taken = inspect.signature(extractor.__call__).parameters
        options = UNPADDED | {"sampling_rate": extractor.sampling_rate, "return_tensors": "pt"}
        self._options = {name: value for name, value in options.items() if name in taken}
        self._chosen: dict[torch.device, Formula] = {torch.device("cpu"): self.by_extractor}

    def __call__(self, samples: Tensor) -> Tensor:
        if samples.device not in self._chosen:
            self._chosen[samples.device] = self._choose(samples.device)
        return self._chosen[samples.device](samples)

    def named(self, samples: Tensor, *, masked: bool) -> dict[str, Tensor]:
        """All that the extractor gives, with the features first.

        Those that have a formula pad nothing here, so their mask is left out unless `masked`.
        """
        if type(self.extractor).__name__ in FORMULAS and not masked:
            return {self.extractor.model_input_names[0]: self(samples)}
        return self._extracted(samples)

    def by_extractor(self, samples: Tensor) -> Tensor:
        return next(iter(self._extracted(samples).values()))

    def _extracted(self, samples: Tensor) -> dict[str, Tensor]:
        extracted = self.extractor(list(samples.cpu().numpy()), **self._options)
        tensors = {name: x for name, x in extracted.items() if isinstance(x, Tensor)}
        names = sorted(tensors, key=lambda name: not name.endswith(("features", "values")))
        return {name: tensors[name].to(samples.device) for name in names}

    def _choose(self, device: torch.device) -> Formula:
        kind = type(self.extractor).__name__
        noise = _test_noise(self.extractor.sampling_rate).to(device)
        expected = self.by_extractor(noise)
        try:
            formula = FORMULAS[kind](self.extractor, device)
            torch.testing.assert_close(formula(noise), expected, atol=TOLERANCE, rtol=0)
        except (KeyError, AttributeError, RuntimeError, AssertionError) as error:
            # An extractor that is new or changed, a device that lacks an FFT, or other values.
            logger.info("Features come from the processor: no formula equals %s (%r).", kind, error)
            return self.by_extractor
        logger.info("Features are computed on %s, where they equal those of %s.", device, kind)
        return formula


def _test_noise(sample_rate: int) -> Tensor:
    """A loud and a quiet row. Silence shows floors and dither, and an offset shows centring."""
    noise = torch.randn(2, sample_rate + 250, generator=torch.Generator().manual_seed(0))
    noise = (noise + 0.1) * torch.tensor([[0.1], [0.002]])
    noise[:, : sample_rate // 10] = 0
    return noise


def _whisper(extractor: Any, device: torch.device) -> Formula:
    """Log-mel bands [batch, bands, frames], down to 80 dB under each input's peak."""
    window = torch.hann_window(extractor.n_fft, device=device)
    filters = torch.from_numpy(extractor.mel_filters).float().to(device)

    def formula(samples: Tensor) -> Tensor:
        spectrum = torch.stft(
            samples, extractor.n_fft, extractor.hop_length, window=window, return_complex=True
        )
        power = spectrum[..., :-1].abs().square().contiguous()
        bels = (filters.T @ power).clamp(min=1e-10).log10()
        floor = bels.amax((1, 2), keepdim=True) - 8
        return (bels.maximum(floor) + 4) / 4

    return formula


def _wav2vec2(extractor: Any, device: torch.device) -> Formula:
    """The samples themselves, standardized if the model was trained so."""

    def formula(samples: Tensor) -> Tensor:
        return _standardized(samples, correction=0) if extractor.do_normalize else samples

    return formula


def _speech2text(extractor: Any, device: torch.device) -> Formula:
    """Kaldi's filterbank [batch, frames, bands], each band standardized."""
    filterbank = _kaldi_filterbank(extractor, device)

    def formula(samples: Tensor) -> Tensor:
        return _standardized(filterbank(samples), correction=0, floor=0)

    return formula


def _w2v_bert(extractor: Any, device: torch.device) -> Formula:
    """Kaldi's filterbank, standardized and stacked: [batch, frames / stride, stride x bands]."""
    filterbank = _kaldi_filterbank(extractor, device)

    def formula(samples: Tensor) -> Tensor:
        bands = _standardized(filterbank(samples), correction=1)
        odd_frame = bands.shape[1] % 2
        bands = functional.pad(bands, (0, 0, 0, odd_frame), value=extractor.padding_value)
        stacks = bands.unfold(1, extractor.stride, extractor.stride)
        return stacks.mT.flatten(2)

    return formula


def _kaldi_filterbank(extractor: Any, device: torch.device) -> Formula:
    """Log mel energies [batch, frames, bands], with Kaldi's default settings."""
    triangles = mel_filter_bank(
        num_frequency_bins=KALDI_FFT // 2 + 1,
        num_mel_filters=extractor.num_mel_bins,
        min_frequency=20,
        max_frequency=extractor.sampling_rate // 2,
        sampling_rate=extractor.sampling_rate,
        mel_scale="kaldi",
        triangularize_in_mel_space=True,
    )
    filters = torch.from_numpy(triangles).float().to(device)
    povey_window = torch.hann_window(KALDI_FRAME, periodic=False, device=device) ** 0.85

    def formula(samples: Tensor) -> Tensor:
        frames = (samples * 2**15).unfold(1, KALDI_FRAME, KALDI_HOP)  # as 16-bit integers
        frames = frames - frames.mean(-1, keepdim=True)
        previous = torch.cat([frames[..., :1], frames[..., :-1]], -1)
        emphasized = frames - PREEMPHASIS * previous
        power = torch.fft.rfft(emphasized * povey_window, KALDI_FFT).abs().square()
        return (power @ filters).clamp(min=torch.finfo(torch.float32).eps).log()

    return formula


def _standardized(values: Tensor, *, correction: int, floor: float = VARIANCE_FLOOR) -> Tensor:
    """Zero mean and unit variance along time, which is axis 1."""
    mean = values.mean(1, keepdim=True)
    variance = values.var(1, correction=correction, keepdim=True)
    return (values - mean) / (variance + floor).sqrt()


FORMULAS: dict[str, Callable[[Any, torch.device], Formula]] = {
    "WhisperFeatureExtractor": _whisper,
    "Wav2Vec2FeatureExtractor": _wav2vec2,
    "Speech2TextFeatureExtractor": _speech2text,
    "SeamlessM4TFeatureExtractor": _w2v_bert,
}
