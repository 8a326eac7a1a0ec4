"""Each architecture with its training settings, at the paper's size and at a small one."""

from dataclasses import dataclass, replace

from earspan.models.architectures.blueprint import Blueprint


@dataclass(frozen=True)
class Preset:
    blueprint: Blueprint
    epochs: int = 20
    batch_size: int = 64
    """Utterances in a step, over all devices."""
    learning_rate: float = 1.5e-4
    weight_decay: float = 1e-5
    augment: float = 0.4
    """The chance of each of noise, reverberation and frequency masking."""
    files_per_epoch: int | None = None
    anneal: bool = False
    """Whether the learning rate warms up, and falls to zero by the last epoch."""
    guide: float = 0.0
    """The first weight of an architecture's aids to alignment. It falls to zero."""


_PHONES = Blueprint("encoder-decoder", 256, "phones", stack=1, attention_units=512)


def _small(blueprint: Blueprint, epochs: int, batch_size: int, learning_rate: float) -> Preset:
    return Preset(blueprint, epochs, batch_size, learning_rate, augment=0.15, anneal=True)


PRESETS = {
    "deepspeech2": Preset(Blueprint("deepspeech2", 1024)),
    "bilstm": Preset(Blueprint("bilstm", 1024)),
    "quartznet": Preset(Blueprint("quartznet", 1024), epochs=50),
    "encoder-decoder": Preset(_PHONES, 1000, 8, 5e-4, 0, augment=0, files_per_epoch=200),
    "deepspeech2-small": _small(Blueprint("deepspeech2", 192, channels=16), 12, 4, 1.5e-3),
    "bilstm-small": replace(_small(Blueprint("bilstm", 128), 12, 4, 3e-3), guide=1.0),
    "quartznet-small": _small(Blueprint("quartznet", 128), 12, 4, 4e-3),
    "encoder-decoder-small": replace(
        _small(replace(_PHONES, stack=4, attention_units=64), 12, 8, 2e-3), guide=1.0
    ),
}
