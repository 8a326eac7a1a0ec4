"""Running a recogniser over recordings."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from earspan.errors import EarspanError, UnusableError
from earspan.inputs.audio.recordings import Recording, Samples
from earspan.inputs.audio.stretching import stretched
from earspan.models.model import Model
from earspan.models.recogniser import Recogniser
from earspan.runtime.runner import Runner
from earspan.runtime.utterances import SHORTEST_SECONDS

LONGEST_SECONDS = 120  # attention's memory grows with the square
DECODER_BATCH = 8  # a decoder does little in each step, so it gains from a batch on any device


def recogniser_of(model: Model) -> Recogniser:
    if model.recogniser is None:
        raise EarspanError(
            f"{model.name} writes no text. Give a checkpoint from `earspan train`, or a Hugging "
            "Face model with a CTC head or a decoder."
        )
    return model.recogniser


@contextmanager
def speaking(model: Model, language: str | None, notes: list[str]) -> Iterator[None]:
    """Around all transcribing. If the model had to guess languages, `notes` gets them."""
    if not isinstance(language, str | None):
        raise EarspanError(f"language must be a code such as 'de', not {language!r}.")
    with model.recogniser.speaking(language) if model.recogniser else nullcontext([]) as guessed:
        yield
    if guessed:
        shares = Counter(guessed).most_common()
        listed = ", ".join(f"{name} ({count / len(guessed):.1%})" for name, count in shares)
        notes.append(f"{model.name} guessed the language: {listed}. Name it with `language`.")


def transcribe(
    runner: Runner,
    recordings: Mapping[int, Recording],
    skipped: dict[str, str],
    stretch: float = 1.0,
) -> Iterator[tuple[int, str]]:
    """Each recording's key and text, longest first. Those that cannot be used go in `skipped`."""
    model = runner.model
    keys: list[int] = []
    waiting: list[Tensor] = []
    for key in sorted(recordings, key=lambda key: -recordings[key].seconds):
        try:
            samples = utterance(recordings[key], model)
        except UnusableError as error:
            skipped[recordings[key].name] = str(error)
            continue
        keys.append(key)
        waiting.append(torch.from_numpy(stretched(samples, model.sample_rate, stretch)))
        if len(waiting) >= _batch(runner, waiting[0]):
            yield from zip(keys, _texts(runner, waiting), strict=True)
            keys, waiting = [], []
    yield from zip(keys, _texts(runner, waiting), strict=True)


def utterance(recording: Recording, model: Model) -> Samples:
    """A whole recording at the model's sample rate. Raises `UnusableError` with the reason."""
    if recording.seconds > LONGEST_SECONDS and not model.block:
        raise UnusableError(f"longer than {LONGEST_SECONDS} s: cut it into utterances")
    if recording.seconds < SHORTEST_SECONDS:
        raise UnusableError(f"shorter than {SHORTEST_SECONDS} s")
    return recording.decode(model.sample_rate)


def _batch(runner: Runner, longest: Tensor) -> int:
    model = runner.model
    size = runner.batch(max(len(longest) / model.sample_rate, model.block or 0))
    if recogniser_of(model).attend:
        size = max(size, min(DECODER_BATCH, runner.execution.batch))
    return int(min(size, runner.usage.batch_limit))


def _texts(runner: Runner, utterances: list[Tensor]) -> list[str]:
    texts: list[str] = []
    while left := utterances[len(texts) :]:
        batch = left[: _batch(runner, left[0])]
        with runner.batching(len(batch)), runner.kernels():
            texts += recogniser_of(runner.model).transcribe([x.to(runner.device) for x in batch])
    return texts
