"""`measure_context`: the direct test in one call."""

import json
import math
from contextlib import closing, suppress

import numpy as np
import pandas as pd

from earspan.analyses.streaming.changes import REACH, SPREAD, Changes
from earspan.analyses.streaming.chunks import COLUMNS, Chunks
from earspan.analyses.streaming.cutting import Cutter
from earspan.analyses.streaming.options import SHORTEST_EXCERPT, CuttingOptions
from earspan.analyses.streaming.probe import probe
from earspan.analyses.streaming.result import HOPELESS, SIDES, ContextResult, least
from earspan.analyses.windows.responses import Recorder
from earspan.errors import EarspanError, UnusableError, as_tuple, check_choice, check_number
from earspan.inputs.audio.pool import Pool, choose_pieces
from earspan.inputs.audio.recordings import Samples
from earspan.inputs.corpus.corpus import Corpus, load_corpus
from earspan.inputs.corpus.references import references
from earspan.models.layers import survey
from earspan.models.model import Model, check_model
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.runtime.devices import batch_size, choose_device
from earspan.runtime.kernels import running
from earspan.runtime.transcribing import utterance
from earspan.stats.ratios import Estimate

EXCERPT_SECONDS, FEWEST_EXCERPTS = 10, 4
POOL_SECONDS = 3600


@function_of(CuttingOptions)
def measure_context(options: CuttingOptions) -> ContextResult:
    """Find the least look-ahead and history that keep a model's output. Times are in seconds."""
    model, chunk = options.model, options.chunk
    check_model(model)
    if options.excerpt is not None:
        check_number("excerpt (seconds)", options.excerpt, SHORTEST_EXCERPT, model.block or 60)
    if options.past is not None:
        check_choice("past", options.past, ["silence"] if model.block else ["drop", "silence"])
    corpus, chosen = (
        load_corpus(options.audio, sample_rate=options.sample_rate),
        choose_device(model, options.device),
    )
    pieces = choose_pieces(corpus.recordings, POOL_SECONDS, options.seed)
    pool, rng = (
        Pool(corpus.recordings, pieces, sample_rate=model.sample_rate),
        np.random.default_rng(options.seed),
    )

    with closing(pool), running(model, chosen):
        notes = corpus.left_out(pool.skipped)
        seconds = _excerpt(pool, options.excerpt, options.excerpts, model.block, notes)
        found = survey(model, chosen)
        recorder = Recorder(model, found.select(as_tuple(options.layers)), chosen)
        recorder.batch = batch_size(model, chosen, found.largest * (model.block or seconds))
        findings = probe(recorder, pool, rng)
        drops = options.past == "drop" if options.past else not (findings.placed or model.block)
        if drops and findings.placed:
            notes.append("This model has positions, which dropping the past shifts.")
        if not drops and any(findings.far.values()):
            notes.append(
                "The past was replaced by silence, so that positions stay as they are. That "
                "enters what the model takes from its whole input, so histories may be too long."
            )
        ticks = int(seconds * pool.sample_rate) // recorder.tick
        centres = pool.draw(rng, options.excerpts, ticks * recorder.tick)
        changes = Changes(Cutter(recorder, drops), pool, centres, ticks)
        if recorder.uncovered > (0.5 - SPREAD - REACH) * ticks:
            raise EarspanError(f"An excerpt of {seconds:.3g} s is too short for {model.name}.")
        with progress_bar("Cutting", show=options.progress) as report:
            curves = changes.curves(report)
            pair, together = _recommend(changes, curves, options.tolerance)

        words, decoding = pd.DataFrame(columns=COLUMNS), (math.nan, math.nan)
        recogniser, spoken = model.recogniser, []
        if recogniser and recogniser.ctc and not recogniser.phones and options.wer_seconds:
            spoken = _utterances(model, corpus, options.wer_seconds, rng)
            if spoken:
                labels = Recorder(model, found.select([recogniser.ctc.layer]), chosen)
                labels.uncovered = math.ceil(recorder.uncovered * recorder.tick / labels.tick)
                size = max(round(chunk * pool.sample_rate / labels.tick), 1)
                chunks = Chunks(Cutter(labels, drops), recogniser.ctc.spell, spoken, size)
                amounts = sorted({1000.0 * each for each in options.contexts})
                with progress_bar("Decoding", show=options.progress) as report:
                    decoding = chunks.search(amounts, options.wer_tolerance, report)
                words, chunk = chunks.table(), size * labels.tick / pool.sample_rate
                if words.wer.iloc[-1] >= HOPELESS:
                    decoding = (math.nan, math.nan)
            else:
                notes.append("No usable recording has a transcript, so there are no word errors.")

    settings = {
        "tolerance": options.tolerance,
        "wer_tolerance": options.wer_tolerance,
        "chunk": chunk,
    }
    settings |= {"excerpts": options.excerpts, "excerpt": seconds, "seed": options.seed}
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
    most = pool.longest(FEWEST_EXCERPTS) / pool.sample_rate if pool.seconds else 0
    if most < (asked or SHORTEST_EXCERPT):
        problem = (
            f"Too little audio: it holds {FEWEST_EXCERPTS} unbroken excerpts only of up to "
            f"{most:.3g} s, not of {asked or SHORTEST_EXCERPT:g} s."
        )
        raise EarspanError(" ".join([problem, *notes]))
    common = max(pool.longest(count // 2) / pool.sample_rate, EXCERPT_SECONDS / 2)
    seconds = asked or min(EXCERPT_SECONDS, block or math.inf, most, common)
    if (apart := pool.capacity(int(seconds * pool.sample_rate))) < count // 2:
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
        with suppress(UnusableError):
            chosen.append((utterance(corpus.recordings[index], model), said[index]))
            seconds -= corpus.recordings[index].seconds
        if seconds <= 0:
            break
    return chosen
