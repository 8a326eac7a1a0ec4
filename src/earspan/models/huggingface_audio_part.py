"""Calling the part of a Hugging Face network that takes audio, with its extractor in front."""

import inspect
import re
from typing import Any

from torch import Tensor, nn

from earspan.models import huggingface_families as families
from earspan.models.huggingface_encoders import is_codec
from earspan.models.huggingface_features import Features

MASKS = r"(input_features_|input_values_|padding_)?mask"


class AudioPart:
    """From samples [batch, samples] to what a head or a quantiser gives, by layer name."""

    def __init__(self, module: Any, features: Features) -> None:
        self.module, self.features = module, features
        self.extracted = nn.Identity()
        """The features pass through this, so that they can be recorded as a layer."""
        self.is_ctc = type(module).__name__.endswith("ForCTC")
        self._method = module.encode if is_codec(module) else module
        called = module.encode if is_codec(module) else module.forward
        self._parameters = inspect.signature(called).parameters
        # These go by other names than the extractor's. A plain attention mask can be left out.
        self._masks = [name for name in self._parameters if re.fullmatch(MASKS, name)]

    def __call__(self, samples: Tensor) -> dict[str, Tensor]:
        output = self.output(samples)
        if self.is_ctc:
            return {"log_probs": output.logits.float().log_softmax(-1)}
        named = {"codes": "audio_codes", "logits": "logits"}
        found = {layer: getattr(output, field, None) for layer, field in named.items()}
        return {layer: value for layer, value in found.items() if value is not None}

    def output(self, samples: Tensor) -> Any:
        """As transformers gives it."""
        extracted = self.features.named(samples, masked=bool(self._masks))
        self.extracted(next(iter(extracted.values())))
        if "feature_lens" in self._parameters:
            return self._method(**families.packed(extracted))
        mask = next((value for name, value in extracted.items() if name.endswith("mask")), None)
        first = next(iter(self._parameters))
        offered = {first: next(iter(extracted.values()))} | dict.fromkeys(self._masks, mask)
        offered |= families.settings(self.module) | extracted
        return self._method(**{name: offered[name] for name in self._parameters if name in offered})
