"""DeepSpeech2 with random weights: the paper's, and one with 256-unit BiLSTMs."""

from earspan.models.architectures.blueprint import Blueprint
from earspan.models.architectures.building import as_model, build

SIZES = {"deepspeech2": 1024, "deepspeech2-256": 256}


def random_deepspeech2(size):
    return as_model(build(Blueprint("deepspeech2", SIZES[size]), 0), f"{size} (untrained)")
