"""DeepSpeech2 as the temporal-integration paper used it, with that paper's layer names."""

import torch
from torch import Tensor, nn

from earspan.models.model import Model, random_state_kept, submodule_taps

SIZES = {"deepspeech2": 1024, "deepspeech2-small": 256}


class BiLSTM(nn.Module):
    """Batch norm, then an LSTM whose two directions are summed. [batch, frames, units]."""

    def __init__(self, inputs: int, units: int, *, normalize: bool) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(inputs) if normalize else nn.Identity()
        self.lstm = nn.LSTM(inputs, units, batch_first=True, bidirectional=True)

    def forward(self, frames: Tensor) -> Tensor:
        normalized = self.norm(frames.flatten(0, 1)).view(frames.shape)
        ahead, back = self.lstm(normalized)[0].chunk(2, dim=-1)
        return ahead + back


class DeepSpeech2(nn.Module):
    """From [batch, samples] at 16 kHz to the log-probabilities of 29 graphemes at 50 Hz."""

    sample_rate = 16_000
    layer_names = ("conv1", "conv2", "lstm1", "lstm2", "lstm3", "lstm4", "lstm5", "softmax")

    def __init__(self, units: int = 1024, labels: int = 29) -> None:
        super().__init__()
        self.conv1 = _convolution(1, (41, 11), (2, 2))
        self.conv2 = _convolution(32, (21, 11), (2, 1))
        for index, name in enumerate(self.layer_names[2:7]):
            self.add_module(name, BiLSTM(units if index else 32 * 41, units, normalize=index > 0))
        self.norm = nn.BatchNorm1d(units)
        self.readout = nn.Linear(units, labels, bias=False)
        self.softmax = nn.LogSoftmax(dim=-1)

    def forward(self, samples: Tensor) -> Tensor:
        window = torch.hamming_window(320, device=samples.device)
        spectrum = torch.stft(
            samples, 320, 160, window=window, pad_mode="constant", return_complex=True
        )
        magnitude = spectrum.abs().log1p()
        deviation, mean = torch.std_mean(magnitude, dim=(1, 2), keepdim=True)
        image = ((magnitude - mean) / deviation)[:, None]
        frames = self.conv2(self.conv1(image)).flatten(1, 2).mT.contiguous()
        for name in self.layer_names[2:7]:
            frames = self.get_submodule(name)(frames)
        return self.softmax(self.readout(self.norm(frames.mT).mT).float())


def random_deepspeech2(size: str, seed: int = 0) -> Model:
    """`deepspeech2` or `deepspeech2-small`, with weights drawn from `seed`."""
    with random_state_kept():
        torch.default_generator.manual_seed(seed)
        network = DeepSpeech2(SIZES[size]).eval()
    return Model(
        name=f"{size} (untrained)",
        forward=network,
        sample_rate=network.sample_rate,
        module=network,
        taps=submodule_taps(network),
        default_layers=network.layer_names,
        movable=True,
    )


def _convolution(inputs: int, kernel: tuple[int, int], stride: tuple[int, int]) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, 32, kernel, stride, padding=(kernel[0] // 2, kernel[1] // 2)),
        nn.BatchNorm2d(32),
        nn.Hardtanh(0, 20, inplace=True),
    )
