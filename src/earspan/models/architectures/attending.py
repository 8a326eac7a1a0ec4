"""The attention paper's encoder-decoder, with the hybrid attention of Chorowski et al. (2015)."""

from collections.abc import Generator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from earspan.models.architectures.blueprint import Blueprint
from earspan.models.architectures.features import BANDS, filterbank, real_frames, stacked
from earspan.models.architectures.network import Network, ctc_loss

EMBEDDING, LOCATION_FILTERS = 64, 10
FASTEST_SPEECH = 0.4  # labels in 10 ms, three times as many as speech has phones
DIAGONAL = 0.12  # the deviation of the band that guides attention, as a share of the utterance


class Step(NamedTuple):
    state: Tensor
    glimpse: Tensor
    weights: Tensor


class EncoderDecoder(Network):
    """Two BiLSTMs, and an LSTM that attends by content and by where it last attended."""

    layer_names = ("lstm1", "lstm2")

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        units, inner, labels = blueprint.units, blueprint.attention_units, len(blueprint.labels)
        self.offset = self.stack_centre
        self.add_lstms(2, 3 * (BANDS + 1) * blueprint.stack)
        self.embedding = nn.Embedding(labels, EMBEDDING)
        self.decoder = nn.LSTMCell(EMBEDDING + units, units)
        self.query = nn.Linear(units, inner, bias=False)
        self.key = nn.Linear(units, inner)
        # The filters span two seconds at any frame rate.
        self.location = nn.Linear(2 * (100 // blueprint.stack) + 1, LOCATION_FILTERS, bias=False)
        self.place = nn.Linear(LOCATION_FILTERS, inner, bias=False)
        self.energy = nn.Linear(inner, 1, bias=False)
        self.generator = nn.Sequential(
            nn.Linear(2 * units, units), nn.Tanh(), nn.Linear(units, labels)
        )

    def encode(self, samples: Tensor, lengths: Tensor | None) -> Tensor:
        frames = stacked(filterbank(samples, lengths), self.blueprint.stack)
        return self.through_lstms(frames, self.counts(samples, lengths))

    def forward(self, samples: Tensor, lengths: Tensor | None = None) -> Tensor:
        """The encoder alone, which is the part that runs on the audio's clock."""
        return self.encode(samples, lengths)

    def follow(self, encoded: Tensor, counts: Tensor, labels: Tensor) -> Step:
        """Teacher forcing: a step for each label and one for the end, as [batch, steps, ...]."""
        decoder = self._steps(encoded, counts)
        steps = [next(decoder), *map(decoder.send, labels.T)]
        return Step(*(torch.stack(each, 1) for each in zip(*steps, strict=True)))

    def loss(self, samples: Tensor, lengths: Tensor, labels: Tensor, guide: float = 0) -> Tensor:
        """Cross-entropy, plus `guide` times CTC on the encoder and attention off the diagonal."""
        encoded, counts = self.encode(samples, lengths), self.counts(samples, lengths)
        steps, sizes = self.follow(encoded, counts, labels), labels.count_nonzero(1) + 1
        real = real_frames(sizes, labels.shape[1] + 1)
        wanted = functional.pad(labels, (0, 1))
        loss = functional.cross_entropy(self._logits(steps)[real], wanted[real])
        if not guide:
            return loss
        _, step_count, frame_count = steps.weights.shape
        share_written = torch.arange(step_count, device=labels.device) / sizes[:, None]
        share_heard = torch.arange(frame_count, device=labels.device) / counts[:, None]
        off_diagonal = share_written[..., None] - share_heard[:, None]
        far = 1 - torch.exp(-(off_diagonal / DIAGONAL).square() / 2)
        astray = (steps.weights * far).sum(-1)[real].mean()
        return loss + guide * (ctc_loss(self.read_out(encoded), counts, labels) + astray)

    def recognise(self, samples: Tensor, lengths: Tensor) -> list[list[int]]:
        counts = self.counts(samples, lengths)
        decoder = self._steps(self.encode(samples, lengths), counts)
        limits = counts * self.blueprint.stack * FASTEST_SPEECH
        step, chosen, going = next(decoder), [], torch.ones_like(counts, dtype=torch.bool)
        while going.any():
            chosen.append(self._logits(step).argmax(-1) * going)
            going = (chosen[-1] != 0) & (len(chosen) < limits)
            step = decoder.send(chosen[-1])
        return [row[row != 0].tolist() for row in torch.stack(chosen, 1)]

    def _logits(self, step: Step) -> Tensor:
        return self.generator(torch.cat([step.state, step.glimpse], -1)).float()

    def _steps(self, encoded: Tensor, counts: Tensor) -> Generator[Step, Tensor, None]:
        """The decoder, as a generator. It yields a step, and is sent the labels [batch] written."""
        padding = ~real_frames(counts, encoded.shape[1])
        keys, width = self.key(encoded), self.location.in_features
        weights = functional.one_hot(torch.zeros_like(counts), encoded.shape[1]).float()
        glimpse, memory, labels = torch.zeros_like(encoded[:, 0]), None, torch.zeros_like(counts)
        while True:
            memory = self.decoder(torch.cat([self.embedding(labels), glimpse], -1), memory)
            around = functional.pad(weights, (width // 2, width // 2)).unfold(1, width, 1)
            hidden = self.place(self.location(around)).add_(keys)
            energies = self.energy(hidden.add_(self.query(memory[0])[:, None]).tanh_())[..., 0]
            weights = energies.float().masked_fill(padding, -torch.inf).softmax(-1)
            glimpse = (weights[:, None].to(encoded) @ encoded)[:, 0]
            labels = yield Step(memory[0], glimpse, weights)
