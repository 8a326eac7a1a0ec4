"""From a blueprint to a network, and from a network to a model."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from earspan.errors import UnusableError
from earspan.models.architectures.attending import EncoderDecoder
from earspan.models.architectures.blueprint import SAMPLE_RATE, Blueprint
from earspan.models.architectures.ctc import DeepSpeech2, QuartzNet, Recurrent
from earspan.models.architectures.network import Network, collapse
from earspan.models.model import Model, random_state_kept
from earspan.models.recogniser import Attention, Ctc, Recogniser
from earspan.models.taps import submodule_taps

FAMILIES: dict[str, type[Network]] = {
    "deepspeech2": DeepSpeech2,
    "bilstm": Recurrent,
    "quartznet": QuartzNet,
    "encoder-decoder": EncoderDecoder,
}


def build(blueprint: Blueprint, seed: int) -> Network:
    with random_state_kept():
        torch.default_generator.manual_seed(seed)
        return FAMILIES[blueprint.family](blueprint)


def as_model(network: Network, name: str, revision: str = "") -> Model:
    blueprint, ctc, attend = network.blueprint, None, None
    if isinstance(network, EncoderDecoder):
        attend = partial(_attend, network)
    else:
        ctc = Ctc("softmax", lambda path: blueprint.spell(collapse(path)))
    phones = blueprint.labels[1:] if blueprint.targets == "phones" else ()
    return Model(
        name=name,
        forward=network.eval(),
        sample_rate=SAMPLE_RATE,
        offset=network.offset,
        module=network,
        taps=submodule_taps(network),
        default_layers=network.layer_names,
        revision=revision,
        movable=True,
        recogniser=Recogniser(network, partial(_transcribe, network), phones, ctc, attend),
    )


def padded(rows: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The rows with zeros after them, and their lengths."""
    lengths = torch.tensor([len(row) for row in rows], device=rows[0].device)
    return pad_sequence(rows, batch_first=True), lengths


def _transcribe(network: Network, utterances: list[Tensor]) -> list[str]:
    return [network.blueprint.spell(row) for row in network.recognise(*padded(utterances))]


def _attend(network: EncoderDecoder, samples: Tensor, text: str | None) -> list[Attention]:
    """The last step, which only writes the end, is left out."""
    phones = (_transcribe(network, [samples])[0] if text is None else text).split()
    known = network.blueprint.labels
    if unknown := set(phones) - set(known):
        raise UnusableError(f"the model was not trained on the phone '{min(unknown)}'")
    labels = torch.tensor([list(map(known.index, phones))], dtype=torch.long, device=samples.device)
    encoded = network(samples[None])
    steps = network.follow(encoded, network.counts(samples[None], None), labels)
    tokens = tuple(f" {phone}" for phone in phones)
    return [Attention(steps.weights[:, :-1], steps.state[0, :-1], encoded[0], tokens)]
