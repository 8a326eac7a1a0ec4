"""What the recognisers share: a BiLSTM layer, and reading labels off frames with CTC."""

from abc import ABC, abstractmethod
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn import functional

from earspan.models.architectures.blueprint import SAMPLE_RATE, Blueprint
from earspan.models.architectures.features import HOP, frame_counts


class BiLSTM(nn.Module):
    """Batch norm, then an LSTM whose two directions are summed. [batch, frames, units]."""

    def __init__(self, inputs: int, units: int, *, normalize: bool) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(inputs) if normalize else nn.Identity()
        self.ahead = nn.LSTM(inputs, units, batch_first=True)
        self.back = nn.LSTM(inputs, units, batch_first=True)

    def forward(self, frames: Tensor, counts: Tensor) -> Tensor:
        normalized = self.norm(frames.flatten(0, 1)).view(frames.shape)
        # Each row is turned round within its own length. Packed sequences would do the same, but
        # on a processor they leave oneDNN's LSTM for a far slower one.
        batch, length = frames.shape[:2]
        places = (counts[:, None] - 1 - torch.arange(length, device=counts.device)) % length
        order = (places + length * torch.arange(batch, device=counts.device)[:, None]).flatten()

        def turned(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, order).view(values.shape)

        return self.ahead(normalized)[0] + turned(self.back(turned(normalized))[0])


class Network(nn.Module, ABC):
    """From [batch, samples] at 16 kHz, zero-padded past `lengths`, to log-probabilities."""

    layer_names: tuple[str, ...]
    offset = 0.0
    """The time stamp of the first frame, in seconds."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.norm = nn.BatchNorm1d(blueprint.units)
        self.readout = nn.Linear(blueprint.units, len(blueprint.labels), bias=False)
        self.softmax = nn.LogSoftmax(dim=-1)

    @abstractmethod
    def encode(self, samples: Tensor, lengths: Tensor | None) -> Tensor:
        """The last hidden layer, [batch, frames, units]."""

    def counts(self, samples: Tensor, lengths: Tensor | None) -> Tensor:
        return frame_counts(samples, lengths, self.blueprint.stack)

    def add_lstms(self, count: int, inputs: int, *, raw: bool = False) -> None:
        """Add lstm1, lstm2 and so on, with batch norm between them, and before `raw` inputs."""
        units = self.blueprint.units
        for index in range(count):
            layer = BiLSTM(units if index else inputs, units, normalize=raw or index > 0)
            self.add_module(f"lstm{index + 1}", layer)

    def through_lstms(self, frames: Tensor, counts: Tensor) -> Tensor:
        for layer in self.children():
            if isinstance(layer, BiLSTM):
                frames = layer(frames, counts)
        return frames

    @property
    def stack_centre(self) -> float:
        return (self.blueprint.stack - 1) / 2 * HOP / SAMPLE_RATE

    def forward(self, samples: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.read_out(self.encode(samples, lengths))

    def read_out(self, frames: Tensor) -> Tensor:
        normalized = self.norm(frames.flatten(0, 1)).view(frames.shape)
        return self.softmax(self.readout(normalized).float())

    def loss(self, samples: Tensor, lengths: Tensor, labels: Tensor, guide: float = 0) -> Tensor:
        """Nats for each label. `labels` is [batch, labels], padded with zeros.

        `guide` weighs any aids to finding the alignment that an architecture has.
        """
        return ctc_loss(self(samples, lengths), self.counts(samples, lengths), labels)

    def recognise(self, samples: Tensor, lengths: Tensor) -> list[list[int]]:
        """Each row's labels, by greedy search."""
        best, counts = self(samples, lengths).argmax(-1), self.counts(samples, lengths)
        return [collapse(row[:count].tolist()) for row, count in zip(best, counts, strict=True)]


def ctc_loss(log_probs: Tensor, counts: Tensor, labels: Tensor) -> Tensor:
    """Nats for each label, from log-probabilities [batch, frames, labels] of `counts` frames."""
    if log_probs.device.type == "mps":  # many versions of torch have no CTC loss there
        return ctc_loss(log_probs.cpu(), counts.cpu(), labels.cpu()).to(log_probs.device)
    sizes = labels.count_nonzero(1)
    total = functional.ctc_loss(
        log_probs.transpose(0, 1), labels, counts, sizes, reduction="sum", zero_infinity=True
    )
    return total / sizes.sum()


def collapse(path: list[int]) -> list[int]:
    """A CTC path without its repeats and blanks."""
    return [label for label, _ in groupby(path) if label]
