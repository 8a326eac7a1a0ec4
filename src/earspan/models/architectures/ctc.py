"""The three CTC recognisers of the temporal-integration paper, with its layer names."""

import torch
from torch import Tensor, nn

from earspan.models.architectures.blueprint import Blueprint
from earspan.models.architectures.features import BINS, real_frames, spectrogram, stacked
from earspan.models.architectures.network import Network, ctc_loss

KERNEL = 41  # frames, in all of QuartzNet's hidden layers


class DeepSpeech2(Network):
    """Two convolutions over frequency and time, then five BiLSTMs."""

    layer_names = ("conv1", "conv2", *(f"lstm{n}" for n in range(1, 6)), "softmax")

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.conv1 = _convolution(1, blueprint.channels, (41, 11), (2, 2))
        self.conv2 = _convolution(blueprint.channels, blueprint.channels, (21, 11), (2, 1))
        self.add_lstms(5, blueprint.channels * 41)

    def encode(self, samples: Tensor, lengths: Tensor | None) -> Tensor:
        counts = self.counts(samples, lengths)
        image = self.conv1(spectrogram(samples, lengths)[:, None])
        if lengths is not None:
            image = image * real_frames(counts, image.shape[-1])[:, None, None]
        image = self.conv2(image.contiguous(memory_format=torch.channels_last))
        return self.through_lstms(image.flatten(1, 2).mT.contiguous(), counts)


class Recurrent(Network):
    """Seven BiLSTMs on pairs of spectrogram frames."""

    layer_names = (*(f"lstm{n}" for n in range(1, 8)), "softmax")

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.offset = self.stack_centre
        self.add_lstms(7, BINS * blueprint.stack, raw=True)

    def encode(self, samples: Tensor, lengths: Tensor | None) -> Tensor:
        frames = stacked(spectrogram(samples, lengths), self.blueprint.stack)
        return self.through_lstms(frames, self.counts(samples, lengths))

    def loss(self, samples: Tensor, lengths: Tensor, labels: Tensor, guide: float = 0) -> Tensor:
        """CTC, plus `guide` times CTC on lstm2, as seven layers are slow to align."""
        early: list[Tensor] = []
        with self.get_submodule("lstm2").register_forward_hook(lambda *each: early.append(each[2])):
            loss = super().loss(samples, lengths, labels)
        if not guide:
            return loss
        logits = self.readout(nn.functional.layer_norm(early[0], early[0].shape[-1:])).float()
        return loss + guide * ctc_loss(
            logits.log_softmax(-1), self.counts(samples, lengths), labels
        )


class QuartzNet(Network):
    """QuartzNet 5x5 without its third convolution, and with one width and one kernel size."""

    layer_names = ("conv1", *(f"block{n}" for n in range(1, 6)), "conv2", "softmax")

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        units = blueprint.units
        self.norm = nn.Identity()  # type: ignore[assignment]
        self.conv1 = Separable(BINS, units, stride=blueprint.stack)
        for name in self.layer_names[1:6]:
            self.add_module(name, Block(units))
        self.conv2 = Separable(units, units)

    def encode(self, samples: Tensor, lengths: Tensor | None) -> Tensor:
        features = spectrogram(samples, lengths)[..., None]
        image = self.conv1(features.contiguous(memory_format=torch.channels_last), None)
        real = None
        if lengths is not None:
            real = real_frames(self.counts(samples, lengths), image.shape[2])[:, None, :, None]
        for name in self.layer_names[1:7]:
            image = self.get_submodule(name)(image, real)
        return image[..., 0].mT


class Separable(nn.Module):
    """A filter for each channel, a mixture of channels, batch norm and ReLU.

    Sequences are images one column wide, [batch, channels, frames, 1]: in that form oneDNN
    trains these filters seven times faster.
    """

    def __init__(self, inputs: int, units: int, stride: int = 1) -> None:
        super().__init__()
        self.filters = nn.Conv2d(
            inputs, inputs, (KERNEL, 1), (stride, 1), (KERNEL // 2, 0), groups=inputs, bias=False
        )
        self.mixture = _mixture(inputs, units)

    def forward(self, image: Tensor, real: Tensor | None, residual: Tensor | None = None) -> Tensor:
        mixed = self.mixture(self.filters(image if real is None else image * real))
        return (mixed if residual is None else mixed + residual).relu()


class Block(nn.Module):
    """Five separable convolutions with a residual connection around them."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.steps = nn.ModuleList(Separable(units, units) for _ in range(5))
        self.residual = _mixture(units, units)
        # A block that starts as its shortcut learns much sooner.
        nn.init.constant_(self.get_parameter("steps.4.mixture.1.weight"), 0.1)

    def forward(self, image: Tensor, real: Tensor | None) -> Tensor:
        residual = self.residual(image)
        for step in self.steps:
            image = step(image, real, residual if step is self.steps[-1] else None)
        return image


def _mixture(inputs: int, units: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, units, 1, bias=False), nn.BatchNorm2d(units))


def _convolution(
    inputs: int, outputs: int, kernel: tuple[int, int], stride: tuple[int, int]
) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel[0] // 2, kernel[1] // 2)),
        nn.BatchNorm2d(outputs),
        nn.Hardtanh(0, 20, inplace=True),
    )
