"""Running a recogniser over recordings."""

from collections.abc import Iterator, Mapping

import torch

from earspan.errors import EarspanError, UnusableError
from earspan.inputs.audio.recordings import Recording, Samples
from earspan.inputs.audio.stretching import stretched
from earspan.models.model import Model
from earspan.models.recogniser import Recogniser

BATCH = 8
SHORTEST_SECONDS, LONGEST_SECONDS = 0.1, 120  # attention's memory grows with the square


def recogniser_of(model: Model) -> Recogniser:
    if model.recogniser is None:
        raise EarspanError(
            f"{model.name} writes no text. Give a checkpoint from `earspan train`, or a Hugging "
            "Face model with a CTC head or a decoder."
        )
    return model.recogniser


def transcribe(
    model: Model,
    recordings: Mapping[int, Recording],
    device: torch.device,
    skipped: dict[str, str],
    stretch: float = 1.0,
) -> Iterator[tuple[int, str]]:
    """Each recording's key and text, longest first. Those that cannot be used go in `skipped`."""
    order = sorted(recordings, key=lambda key: -recordings[key].seconds)
    for first in range(0, len(order), BATCH):
        batch = {}
        for key in order[first : first + BATCH]:
            try:
                samples = utterance(recordings[key], model)
            except UnusableError as error:
                skipped[recordings[key].name] = str(error)
            else:
                changed = stretched(samples, model.sample_rate, stretch)
                batch[key] = torch.from_numpy(changed).to(device)
        if batch:
            yield from zip(batch, recogniser_of(model).transcribe([*batch.values()]), strict=True)


def utterance(recording: Recording, model: Model) -> Samples:
    """A whole recording at the model's sample rate. Raises `UnusableError` with the reason."""
    if recording.seconds > LONGEST_SECONDS and not model.block:
        raise UnusableError(f"longer than {LONGEST_SECONDS} s: cut it into utterances")
    if recording.seconds < SHORTEST_SECONDS:
        raise UnusableError(f"shorter than {SHORTEST_SECONDS} s")
    return recording.decode(model.sample_rate)
