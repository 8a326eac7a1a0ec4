"""`measure_context`: the direct test in one call."""

import json
import math
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
import torch

from earspan.audio.pool import Pool, choose_pieces
from earspan.audio.recordings import Samples
from earspan.context.changes import REACH, SPREAD, Changes
from earspan.context.chunks import COLUMNS, Chunks
from earspan.context.cutting import Cutter
from earspan.context.probe import probe
from earspan.context.result import HOPELESS, SIDES, ContextResult, least
from earspan.corpus.corpus import Corpus, load_corpus
from earspan.corpus.references import references
from earspan.errors import EarspanError, as_tuple, check_choice, check_number, check_seed
from earspan.intervals import Estimate
from earspan.models.devices import batch_size, choose_device
from earspan.models.kernels import running
from earspan.models.layers import survey
from earspan.models.model import Model, check_model
from earspan.models.transcribing import utterance
from earspan.progress import progress_bar
from earspan.windows.responses import Recorder

EXCERPT_SECONDS, SHORTEST_EXCERPT, FEWEST_EXCERPTS = 10, 1, 4
POOL_SECONDS = 3600


def measure_context(
    model: Model,
    audio: Any,
    *,
    sample_rate: int | None = None,
    layers: str | Sequence[str] | None = None,
    tolerance: float = 0.1,
    excerpts: int = 96,
    excerpt: float | None = None,
    past: str | None = None,
    wer_tolerance: float = 0.01,
    wer_seconds: float = 180,
    chunk: float = 1.0,
    contexts: Sequence[float] = (0, 0.1, 0.25, 0.5, 1, 2),
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: bool = True,
) -> ContextResult:
    """Find the least look-ahead and history that keep a model's output. Times are in seconds.

    Args:
        model: From `load_model` or `wrap`.
        audio: A file, a folder, a CSV manifest, an array, a list of these, or a corpus.
        sample_rate: The rate of arrays, in Hz.
        layers: Names or globs. The last of them to run counts as the output.
        tolerance: The root-mean-square change to accept, as a fraction of the output's deviation.
        excerpts: How many excerpts to cut.
        excerpt: Their length, of which 35% is the longest context tested. By default 10 s, or
            less if the recordings are shorter.
        past: "drop" or "silence". By default the past is dropped, unless that would shift the
            model's positions.
        wer_tolerance: The increase in word error rate to accept: 0.01 is one point.
        wer_seconds: How much transcribed speech a CTC recogniser decodes. 0 turns that off.
        chunk: The length of the chunks that it decodes.
        contexts: The look-aheads and histories at which it decodes them.
        seed: Decides the excerpts and the utterances.
        device: Where the model runs.
        progress: Show progress bars.
    """
    check_model(model)
    check_number("tolerance (a fraction: 0.1 is 10%)", tolerance, 1e-5, 1)
    check_number("wer_tolerance (a fraction: 0.01 is one point)", wer_tolerance, 0, 0.99)
    check_number("excerpts", excerpts, 8, 100_000, whole=True)
    check_number("wer_seconds", wer_seconds, 0, 1e6)
    check_number("chunk (seconds)", chunk, 0.01, 60)
    check_seed(seed)
    if excerpt is not None:
        check_number("excerpt (seconds)", excerpt, SHORTEST_EXCERPT, model.block or 60)
    if past is not None:
        check_choice("past", past, ["silence"] if model.block else ["drop", "silence"])
    for each in as_tuple(contexts) or [None]:
        check_number("Each context (seconds)", each, 0, 60)
    corpus, chosen = load_corpus(audio, sample_rate=sample_rate), choose_device(model, device)
    pieces = choose_pieces(corpus.recordings, POOL_SECONDS, seed)
    pool, rng = Pool(corpus.recordings, pieces, rate=model.sample_rate), np.random.default_rng(seed)

    with closing(pool), running(model, chosen):
        notes = corpus.left_out(pool.skipped)
        seconds = _excerpt(pool, excerpt, excerpts, model.block, notes)
        found = survey(model, chosen)
        recorder = Recorder(model, found.select(as_tuple(layers)), chosen)
        recorder.batch = batch_size(model, chosen, found.largest * (model.block or seconds))
        findings = probe(recorder, pool, rng)
        drops = past == "drop" if past else not (findings.placed or model.block)
        if drops and findings.placed:
            notes.append("This model has positions, which dropping the past shifts.")
        if not drops and any(findings.far.values()):
            notes.append(
                "The past was replaced by silence, so that positions stay as they are. That "
                "enters what the model takes from its whole input, so histories may be too long."
            )
        ticks = int(seconds * pool.rate) // recorder.tick
        centres = pool.draw(rng, excerpts, ticks * recorder.tick)
        changes = Changes(Cutter(recorder, drops), pool, centres, ticks)
        if recorder.uncovered > (0.5 - SPREAD - REACH) * ticks:
            raise EarspanError(f"An excerpt of {seconds:.3g} s is too short for {model.name}.")
        with progress_bar("Cutting", show=progress) as report:
            curves = changes.curves(report)
            pair, together = _recommend(changes, curves, tolerance)

        words, decoding = pd.DataFrame(columns=COLUMNS), (math.nan, math.nan)
        recogniser, spoken = model.recogniser, []
        if recogniser and recogniser.ctc and not recogniser.phones and wer_seconds:
            spoken = _utterances(model, corpus, wer_seconds, rng)
            if spoken:
                labels = Recorder(model, found.select([recogniser.ctc.layer]), chosen)
                labels.uncovered = math.ceil(recorder.uncovered * recorder.tick / labels.tick)
                size = max(round(chunk * pool.rate / labels.tick), 1)
                chunks = Chunks(Cutter(labels, drops), recogniser.ctc.spell, spoken, size)
                amounts = sorted({1000.0 * each for each in as_tuple(contexts) or ()})
                with progress_bar("Decoding", show=progress) as report:
                    decoding = chunks.search(amounts, wer_tolerance, report)
                words, chunk = chunks.table(), size * labels.tick / pool.rate
                if words.wer.iloc[-1] >= HOPELESS:
                    decoding = (math.nan, math.nan)
            else:
                notes.append("No usable recording has a transcript, so there are no word errors.")

    settings = {"tolerance": tolerance, "wer_tolerance": wer_tolerance, "chunk": chunk}
    settings |= {"excerpts": excerpts, "excerpt": seconds, "seed": seed}
    facts = {
        **model.facts(),
        "audio": corpus.name,
        "settings": json.dumps(settings, default=lambda value: value.item()),
        "past": "drop" if drops else "silence",
        "offset": model.offset,
        "far_seconds": findings.far_seconds,
        "recommended_ms": pair,
        "together": together,
        "decoding_ms": decoding,
        "words": sum(len(said.split()) for _, said in spoken),
    }
    far = pd.DataFrame(findings.far.items(), columns=["layer", "far_change"])
    return ContextResult.of(curves, notes, facts, far=far, words=words).announced()


def _excerpt(
    pool: Pool, asked: float | None, count: int, block: float | None, notes: list[str]
) -> float:
    """A length of which there are many, or the excerpts would all be the same few."""
    most = pool.longest(FEWEST_EXCERPTS) / pool.rate if pool.seconds else 0
    if most < (asked or SHORTEST_EXCERPT):
        problem = (
            f"Too little audio: it holds {FEWEST_EXCERPTS} unbroken excerpts only of up to "
            f"{most:.3g} s, not of {asked or SHORTEST_EXCERPT:g} s."
        )
        raise EarspanError(" ".join([problem, *notes]))
    common = max(pool.longest(count // 2) / pool.rate, EXCERPT_SECONDS / 2)
    seconds = asked or min(EXCERPT_SECONDS, block or math.inf, most, common)
    if (apart := pool.capacity(int(seconds * pool.rate))) < count // 2:
        notes.append(
            f"The audio holds only {apart} separate excerpts, so the intervals hold for it alone."
        )
    return seconds


def _recommend(
    changes: Changes, curves: pd.DataFrame, tolerance: float
) -> tuple[tuple[float, ...], Estimate]:
    """The least look-ahead and history that hold together, and the change that they cause."""
    sides = [curves[(curves.layer == changes.output) & (curves.side == side)] for side in SIDES]
    unknown = Estimate(math.nan, math.nan, math.nan)
    pairs = [
        tuple(least(each.context_ms, each.change, share * tolerance) for each in sides)
        for share in 2 ** -np.arange(0, 1.1, 0.5)
    ]
    if math.isnan(sum(pairs[0])):
        return pairs[0], unknown
    # Each side alone is not enough if their changes add up, or if the input becomes too short for
    # its statistics. History costs no delay, so it grows first.
    ahead, back = pairs[0]
    amounts = sides[0].context_ms.to_numpy()
    ladder = amounts[np.unique(np.geomspace(1, len(amounts), 12).round().astype(int) - 1)].tolist()
    pairs = [pair for pair in pairs if not math.isnan(sum(pair))]
    pairs += [(ahead, ms) for ms in ladder if ms > back]
    pairs += [(ms, ladder[-1]) for ms in ladder if ms > ahead]
    for pair in dict.fromkeys(pairs):
        if (together := changes.together(*pair)).value <= tolerance:
            return pair, together
    return (math.nan, math.nan), unknown


def _utterances(
    model: Model, corpus: Corpus, seconds: float, rng: np.random.Generator
) -> list[tuple[Samples, str]]:
    said, chosen = references(corpus, phones=False).said, []
    for index in rng.permutation(list(said)).tolist():
        samples = utterance(corpus.recordings[index], model)
        if not isinstance(samples, str):
            chosen.append((samples.numpy(), said[index]))
            seconds -= corpus.recordings[index].seconds
        if seconds <= 0:
            break
    return chosen
