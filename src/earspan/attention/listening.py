"""Taking attention maps from a model as it hears a corpus."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from earspan.attention.maps import Maps
from earspan.attention.matrices import sampled
from earspan.corpus.corpus import Corpus
from earspan.corpus.references import references
from earspan.corpus.scoring import errors
from earspan.errors import EarspanError
from earspan.models.capture import self_attention
from earspan.models.kernels import running
from earspan.models.model import Model
from earspan.models.recogniser import Attention, UnusableError
from earspan.models.transcribing import SHORTEST_SECONDS, recogniser_of, transcribe
from earspan.storage import StrPath

LONGEST_SECONDS = 40


def listen(
    maps: Maps,
    model: Model,
    corpus: Corpus,
    device: torch.device,
    report: Callable[[float, float], None],
    *,
    best: int | None,
    decode: bool,
    dictionary: StrPath | None,
    seed: int,
) -> tuple[str, list[str]]:
    """Fill `maps`, in a random order in case they do not all fit. Gives their kind, and notes."""
    recogniser, longest = model.recogniser, model.block or LONGEST_SECONDS
    attend = recogniser.attend if recogniser else None
    order = np.random.default_rng(seed).permutation(len(corpus)).tolist()
    skipped: dict[str, str] = {}
    notes, texts, counts = [], {}, Counter[str]()
    if recogniser and recogniser.phones and attend and not decode:
        spoken = references(corpus, phones=True, dictionary=dictionary)
        texts = spoken.said
    elif attend and not decode:
        texts = {index: text for index, text in enumerate(corpus.transcripts) if text}

    def hear(index: int, start: int, stop: int, text: str | None) -> list[Attention]:
        samples = corpus.recordings[index].decode(model.sample_rate, start, stop)
        if isinstance(samples, str):
            raise UnusableError(samples)
        if len(samples) < SHORTEST_SECONDS * model.sample_rate:
            raise UnusableError(f"shorter than {SHORTEST_SECONDS} s")
        audio: Tensor = torch.from_numpy(samples[: round(longest * model.sample_rate)]).to(device)
        layers = attend(audio, text) if attend else self_attention(model, audio)
        if not layers:
            raise EarspanError(
                f"No attention was found in {model.name}. If it has some, give "
                "explain_attention the matrices themselves."
            )
        if not all(layer.weights.isfinite().all() and layer.weights.numel() for layer in layers):
            raise UnusableError("the model wrote nothing, or its weights are not finite")
        return layers

    with running(model, device):
        if best is not None:
            order = _best(model, corpus, order, device, dictionary, partial(_half, report, 0))[
                :best
            ]
            report = partial(_half, report, 1)
        for done, index in enumerate(order, 1):
            recording = corpus.recordings[index]
            parts = max(int(np.ceil(recording.seconds / longest)), 1)
            edges = np.linspace(0, recording.length, parts + 1).astype(int).tolist()
            counts["cut"] += parts > 1
            text = texts.get(index) if parts == 1 else None
            for part in range(parts):
                try:
                    layers = hear(index, edges[part], edges[part + 1], text)
                except UnusableError as error:
                    skipped[recording.name] = str(error)
                else:
                    # The parts of long recordings count as utterances, if there are few others.
                    group = index if len(order) >= 10 else len(maps.names)
                    maps.add(group, recording.name, list(layers))
                    counts["forced" if text else "decoded"] += 1
                if maps.full:
                    break
            report(done, len(order))
            if maps.full:
                break

    if counts["cut"]:
        notes.append(
            f"{counts['cut']} recordings are longer than {longest:g} s, and were heard in equal "
            f"parts{', on which the model followed its own output' if attend else ''}."
        )
    if best is not None and len(order) < best:
        notes.append(f"Only {len(order)} utterances could be scored, not the {best} asked for.")
    how = f"{counts['forced']} utterances teacher-forced and {counts['decoded']} decoded"
    kind = f"cross-attention, with {how}" if attend else "self-attention"
    return kind, [*corpus.left_out(skipped), *notes, *sampled(maps, len(order))]


def _half(report: Callable[[float, float], None], half: int, done: float, total: float) -> None:
    report(half + done / total, 2)


def _best(
    model: Model,
    corpus: Corpus,
    order: list[int],
    device: torch.device,
    dictionary: StrPath | None,
    report: Callable[[float, float], None],
) -> list[int]:
    """The utterances by their error rate. Ties keep the order that they came in."""
    phones = recogniser_of(model).phones
    spoken = references(corpus, phones=bool(phones), dictionary=dictionary)
    spoken.require_some()
    recordings, rates = {index: corpus.recordings[index] for index in spoken.said}, {}
    for index, heard in transcribe(model, recordings, device, spoken.skipped):
        (wrong, count), *_ = errors(spoken.said[index], heard, phones).values()
        rates[index] = wrong / max(count, 1)
        report(len(rates), len(recordings))
    return sorted((index for index in order if index in rates), key=rates.__getitem__)
