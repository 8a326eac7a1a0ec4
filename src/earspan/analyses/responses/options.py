"""The options of `layer_responses`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from earspan import options


@dataclass(frozen=True)
class ResponseOptions(options.Options):
    model: Any = options.model_argument()
    audio: Any = options.audio_argument()
    _: KW_ONLY
    sample_rate: int | None = options.sample_rate_option()
    layers: Any = options.layers_option()
    device: Any = options.device_option()
    progress: bool = options.progress_option()
