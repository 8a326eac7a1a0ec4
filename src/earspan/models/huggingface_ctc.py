"""The logits of a Hugging Face CTC model for many utterances, as if each were alone."""

import logging
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from earspan.models.architectures.building import padded
from earspan.models.architectures.features import real_frames
from earspan.models.huggingface_audio_part import AudioPart
from earspan.models.huggingface_features import Features

logger = logging.getLogger(__name__)

# A mask hides all padding from these encoders. In data2vec's stacked position convolutions and
# the Conformer's convolutions, padding spreads into real frames.
MASKED_FAMILIES = ("wav2vec2", "hubert", "wavlm", "wav2vec2-bert")
BATCH_SECONDS = 120  # with padding. No batch then needs more memory than the longest utterance
TOLERANCE = 1e-3  # as a share of the largest logit


class CtcLogits:
    """From utterances [samples] of any lengths to each one's logits [frames, labels]."""

    def __init__(self, network: Any, features: Features) -> None:
        self._network, self._features = network, features
        self._audio_part = AudioPart(network, features)
        self._sample_rate = features.extractor.sampling_rate
        self._exact_on: dict[torch.device, bool] = {}

    def __call__(self, utterances: list[Tensor]) -> list[Tensor]:
        if len(utterances) < 2 or not self.can_batch(utterances[0].device):
            return [self.alone(samples) for samples in utterances]
        batches = _batches(utterances, BATCH_SECONDS * self._sample_rate)
        return [logits for batch in batches for logits in self._together(batch)]

    def alone(self, samples: Tensor) -> Tensor:
        return self._audio_part.output(samples[None]).logits[0]

    def can_batch(self, device: torch.device) -> bool:
        """Whether padding changes nothing, both by the architecture and in a trial on noise."""
        if device not in self._exact_on:
            exact = _can_mask(self._network.config) and self._agrees_on_noise(device)
            how = "in batches: padding changes nothing" if exact else "singly: padding would count"
            logger.info("Utterances are transcribed %s.", how)
            self._exact_on[device] = exact
        return self._exact_on[device]

    def _agrees_on_noise(self, device: torch.device) -> bool:
        noise = torch.randn(self._sample_rate, generator=torch.Generator().manual_seed(0))
        long = 0.05 * noise.to(device)
        short = long[: len(long) // 3]
        expected, found = self.alone(short), self._together([long, short])[1]
        return bool((found - expected).abs().max() <= TOLERANCE * expected.abs().max())

    def _together(self, utterances: list[Tensor]) -> list[Tensor]:
        fronts = [self._front_end(samples) for samples in utterances]
        frames, counts = padded(fronts)
        mask = real_frames(counts, frames.shape[1])
        with warnings.catch_warnings():
            # torch's complaint about how WavLM passes its mask is nothing that a user can mend.
            warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")
            encoded = self._network.base_model.encoder(frames, attention_mask=mask)[0]
        logits = self._network.lm_head(encoded)
        return [row[: len(front)] for row, front in zip(logits, fronts, strict=True)]

    def _front_end(self, samples: Tensor) -> Tensor:
        """The encoder's input [frames, units]. This part normalizes over time, so it runs alone."""
        base = self._network.base_model
        features = self._features(samples[None])
        if hasattr(base, "feature_extractor"):  # w2v-BERT has no convolutions here
            features = base.feature_extractor(features).mT
        projected = base.feature_projection(features)
        return (projected[0] if isinstance(projected, tuple) else projected)[0]


def _can_mask(config: Any) -> bool:
    # An adapter convolves over padding, and batch norm makes the padding's zeros something else.
    spreading = ("add_adapter", "conv_pos_batch_norm")
    spreads = any(getattr(config, setting, False) for setting in spreading)
    return config.model_type in MASKED_FAMILIES and not spreads


def _batches(utterances: list[Tensor], most_samples: int) -> Iterator[list[Tensor]]:
    """The utterances in order, in batches of at most `most_samples` once padded."""
    batch: list[Tensor] = []
    for samples in utterances:
        longest = max(len(each) for each in [*batch, samples])
        if batch and longest * (len(batch) + 1) > most_samples:
            yield batch
            batch = []
        batch.append(samples)
    yield batch
