"""What defines one of the papers' recognisers, apart from its weights."""

from dataclasses import dataclass

SAMPLE_RATE = 16_000


@dataclass(frozen=True)
class Blueprint:
    family: str
    units: int
    targets: str = "graphemes"
    """graphemes, words or phones."""
    labels: tuple[str, ...] = ("", *"'abcdefghijklmnopqrstuvwxyz ")
    """The first is CTC's blank, or the encoder-decoder's start and end."""
    stack: int = 2
    """How many 10 ms frames make one frame of the layers."""
    attention_units: int = 0
    channels: int = 32
    """Of DeepSpeech2's convolutions."""

    def spell(self, indices: list[int]) -> str:
        separator = "" if self.targets == "graphemes" else " "
        return separator.join(self.labels[index] for index in indices if index)
