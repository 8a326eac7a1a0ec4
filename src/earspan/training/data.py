"""Labelled utterances, and their batches."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from earspan.errors import UnusableError
from earspan.inputs.audio.recordings import Recording
from earspan.inputs.corpus.references import References
from earspan.inputs.read_ahead import read_ahead
from earspan.models.architectures.blueprint import SAMPLE_RATE, Blueprint
from earspan.models.architectures.building import padded
from earspan.training.augmentation import augmented
from earspan.training.presets import Preset

LONGEST_SECONDS = 60
VOCABULARY, UNKNOWN = 10_000, "<unk>"


class Batch(NamedTuple):
    tensors: tuple[Tensor, Tensor, Tensor] | None
    """Samples, their lengths and labels, unless no file could be read."""
    skipped: dict[str, str]


@dataclass(frozen=True)
class Utterances:
    """All chance in an epoch follows from the seed and its number, so a run resumes exactly."""

    recordings: list[Recording]
    labels: list[list[int]]
    preset: Preset
    seed: int

    def batches(self, epoch: int, devices: int) -> list[list[int]]:
        """Indices of utterances of like length. Every batch has one for each device at least."""
        rng = np.random.default_rng([self.seed, epoch])
        chosen = rng.permutation(len(self.recordings))[: self.preset.files_per_epoch]
        seconds = np.array([self.recordings[index].seconds for index in chosen])
        chosen = chosen[np.argsort(seconds * rng.uniform(0.98, 1.02, len(chosen)))]
        count = min(math.ceil(len(chosen) / self.preset.batch_size), len(chosen) // devices)
        batches = np.array_split(chosen, count)
        # The first epoch goes from short to long, since alignments are found on short ones.
        order = rng.permutation(count) if epoch else range(count)
        return [batches[index].tolist() for index in order]

    def read(self, epoch: int, indices: list[int]) -> Batch:
        """These utterances, augmented as they are in this epoch."""
        audio, labels, skipped = [], [], {}
        for index in indices:
            try:
                samples = self.recordings[index].decode(SAMPLE_RATE)
            except UnusableError as error:
                skipped[self.recordings[index].name] = str(error)
                continue
            rng = np.random.default_rng([self.seed, epoch, index + 1])
            audio.append(torch.tensor(augmented(samples, SAMPLE_RATE, self.preset.augment, rng)))
            labels.append(torch.tensor(self.labels[index]))
        return Batch((*padded(audio), padded(labels)[0]) if audio else None, skipped)


@dataclass(frozen=True)
class Epoch:
    """One process's batches in one epoch, read ahead by `threads` threads if there are any."""

    utterances: Utterances
    number: int
    batches: list[list[int]]
    threads: int

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Batch]:
        read = partial(self.utterances.read, self.number)
        if not self.threads:
            return map(read, self.batches)
        return (batch.result() for batch in read_ahead(read, self.batches, self.threads))


def label(spoken: References, preset: Preset, seed: int) -> Utterances:
    """The usable utterances. Their preset holds the labels that they need."""
    blueprint, corpus, said = preset.blueprint, spoken.corpus, spoken.said
    split = list if blueprint.targets == "graphemes" else str.split
    tokens = {index: split(text) for index, text in said.items()}
    for index, each in tokens.items():
        try:
            _check_length(corpus.recordings[index], each, blueprint)
        except UnusableError as error:
            spoken.leave_out(index, str(error))
    spoken.require_some()

    counts = Counter(token for index in said for token in tokens[index])
    common = sorted(token for token, _ in counts.most_common(VOCABULARY))
    labels = ("", *common, *([UNKNOWN] if len(counts) > VOCABULARY else []))
    numbers = {token: number for number, token in enumerate(labels)}
    return Utterances(
        [corpus.recordings[index] for index in said],
        [[numbers.get(token, len(labels) - 1) for token in tokens[index]] for index in said],
        replace(preset, blueprint=replace(blueprint, labels=labels)),
        seed,
    )


def _check_length(recording: Recording, tokens: list[str], blueprint: Blueprint) -> None:
    if recording.seconds > LONGEST_SECONDS:
        raise UnusableError(f"longer than {LONGEST_SECONDS} s: cut it into utterances")
    frames = recording.seconds * 100 / blueprint.stack
    if frames < max(len(tokens), 2):
        raise UnusableError("too short for its transcript")
