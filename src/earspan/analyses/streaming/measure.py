"""`measure_context`: the direct test in one call."""

import json
import logging
import math
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from earspan.analyses.audit.period import chunk_period
from earspan.analyses.streaming.changes import TESTED, TOGETHER, Changes, cut_places
from earspan.analyses.streaming.chunks import (
    COLUMNS,
    MOST_TIMES,
    UNCONFIRMED,
    Chunks,
    Confirmed,
    Utterance,
)
from earspan.analyses.streaming.cutting import Cutter
from earspan.analyses.streaming.options import SHORTEST_EXCERPT, CuttingOptions
from earspan.analyses.streaming.result import (
    HOPELESS,
    NONE_IS_ENOUGH,
    SIDES,
    ContextResult,
    Recommendation,
    least,
)
from earspan.errors import EarspanError, UnusableError, as_tuple, check_choice, check_number
from earspan.inputs.audio.pool import Pool, choose_pieces
from earspan.inputs.audio.recordings import Samples
from earspan.inputs.corpus.corpus import Corpus, load_corpus
from earspan.inputs.corpus.normalising import Normaliser
from earspan.inputs.corpus.references import references
from earspan.models.layers import Survey, survey
from earspan.models.loading import model_of
from earspan.models.model import Model
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.runtime.bands import Framing
from earspan.runtime.devices import batching, choose_device, running
from earspan.runtime.probe import probe
from earspan.runtime.runner import Runner
from earspan.runtime.timing import Position
from earspan.runtime.transcribing import utterance
from earspan.stats.ratios import UNMEASURED, Estimate

EXCERPT_SECONDS, LONGEST_EXCERPT, FEWEST_EXCERPTS = 10, 60, 4
POOL_SECONDS, PROBE_SECONDS, LONGEST_PERIOD = 3600, 16, 4

logger = logging.getLogger(__name__)


class Decoding(NamedTuple):
    table: pd.DataFrame
    recommendation: Recommendation
    chunk: float
    """Seconds, in whole frames."""
    words: int
    """In the table."""
    confirmed: Confirmed


@function_of(CuttingOptions)
def measure_context(options: CuttingOptions) -> ContextResult:
    """Find the least look-ahead and history that keep a model's output. Times are in seconds."""
    model = model_of(options.model)
    model, names = model.with_parts(as_tuple(options.layers))
    _check_suits(model, options)
    corpus = load_corpus(options.audio, sample_rate=options.sample_rate)
    device, rng = choose_device(model, options.device), np.random.default_rng(options.seed)
    pieces = choose_pieces(corpus.recordings, POOL_SECONDS, options.seed)
    pool = Pool(corpus.recordings, pieces, sample_rate=model.sample_rate)

    with closing(pool), running(model, device):
        notes = corpus.left_out(pool.skipped)
        seconds = _excerpt_seconds(pool, model, options, notes)
        found = survey(model, device)
        layers = found.select(names)
        if not names:  # the model's own last layer stays the output, behind any readouts
            output = [each for each in layers if not each.readout][-1]
            layers.sort(key=lambda each: each is output)
        framing = Framing.of(model, layers)
        profile = probe(
            Runner(model, device, framing),
            _probe_blocks(pool, model, framing.tick, rng),
            batching(model, device, found.largest, shortest=model.block or 1),
            bfloat16=_decoded_layer(model, options) in framing.layers
            and not options.full_precision,
            position=True,
        )
        assert profile.position
        ticks = int(seconds * pool.sample_rate) // framing.tick
        if profile.uncovered >= (0.5 - TESTED) * ticks - 1:
            raise EarspanError(f"An excerpt of {seconds:.3g} s is too short for {model.name}.")
        period = _period(profile.runner, profile.position, ticks)
        drops = _drops(
            model, options, profile.position.known or bool(period), profile.position, notes
        )
        # Rounding to bfloat16 would pass for a change in a response, so only decoding uses it.
        cutter = Cutter(profile.runner.in_float32(), profile.uncovered, drops)

        places = cut_places(ticks, profile.uncovered, options.excerpts, period)
        excerpts = max(options.excerpts, TOGETHER * len(places))
        changes = Changes(
            cutter, pool, pool.draw(rng, excerpts, ticks * framing.tick), ticks, places
        )
        with progress_bar("Cutting", show=options.progress) as report:
            curves = changes.curves(report)
            pair, together = _recommend(changes, curves, options.tolerance)
        spoken = _utterances(model, corpus, options, rng, notes)
        decoding = _decode(replace(cutter, runner=profile.runner), found, spoken, options)

    settings = options.settings() | {
        "chunk": decoding.chunk,
        "excerpt": seconds,
        "excerpts": excerpts,
    }
    facts = {
        **model.facts(),
        **profile.runner.facts(),
        "audio": corpus.name,
        "settings": json.dumps(settings),
        "past": "drop" if cutter.drops else "silence",
        "offset": model.offset,
        "far_seconds": profile.position.far_seconds,
        "recommended_ms": tuple(pair),
        "together": together,
        "decoding_ms": tuple(decoding.recommendation),
        "words": decoding.words,
        "confirmed": (*decoding.confirmed.increase, decoding.confirmed.words),
        "period_ms": 1000 * (period or math.nan) * framing.tick / model.sample_rate,
    }
    far = pd.DataFrame(profile.position.far_change.items(), columns=["layer", "far_change"])
    return ContextResult.of(curves, notes, facts, far=far, words=decoding.table).announced()


def _check_suits(model: Model, options: CuttingOptions) -> None:
    block = model.block
    if options.excerpt is not None:
        check_number(
            "excerpt (seconds)", options.excerpt, SHORTEST_EXCERPT, block or LONGEST_EXCERPT
        )
    if options.past is not None and block:
        check_choice("past", options.past, ["silence"])


def _excerpt_seconds(pool: Pool, model: Model, options: CuttingOptions, notes: list[str]) -> float:
    """A length of which there are many, or the excerpts would all be the same few."""
    asked, wanted = options.excerpt, options.excerpts // 2
    most = pool.longest(FEWEST_EXCERPTS) / pool.sample_rate if pool.seconds else 0
    if most < (asked or SHORTEST_EXCERPT):
        problem = (
            f"Too little audio: it holds {FEWEST_EXCERPTS} unbroken excerpts only of up to "
            f"{most:.3g} s, not of {asked or SHORTEST_EXCERPT:g} s."
        )
        raise EarspanError(" ".join([problem, *notes]))
    common = max(pool.longest(wanted) / pool.sample_rate, EXCERPT_SECONDS / 2)
    seconds = asked or min(EXCERPT_SECONDS, model.block or math.inf, most, common)
    if (apart := pool.capacity(int(seconds * pool.sample_rate))) < wanted:
        notes.append(
            f"The audio holds only {apart} separate excerpts, so the intervals hold for it alone."
        )
    return seconds


def _probe_blocks(pool: Pool, model: Model, tick: int, rng: np.random.Generator) -> Samples:
    """Excerpts of one second, end to end, and the same backwards."""
    second = pool.sample_rate
    length = round(model.block * second) if model.block else PROBE_SECONDS * second // tick * tick
    speech = np.resize(pool.read(pool.draw(rng, length // second + 1, second), second), length)
    return np.stack([speech, speech[::-1]])


def _period(runner: Runner, position: Position, ticks: int) -> int | None:
    """In ticks, that of an output that works in chunks. One that hears all its input shows none."""
    *_, output = runner.framing.layers.values()
    tick = runner.framing.tick
    if position.far_change[output.name]:
        return None
    model, tested = runner.model, int(TESTED * ticks) * tick
    # A model of one length has room for only so long a period beside the frames that are tested.
    room = round(model.block * model.sample_rate) // 2 - tested if model.block else math.inf
    span = int(min(max(tested, LONGEST_PERIOD * model.sample_rate), room))
    period = chunk_period(model, output, runner.device, span)
    return period and math.lcm(period, tick) // tick


def _drops(
    model: Model, options: CuttingOptions, has_positions: bool, position: Position, notes: list[str]
) -> bool:
    """Whether the past is dropped, and not silenced. Chunks count as positions."""
    placed = has_positions or bool(model.block)
    drops = options.past == "drop" if options.past else not placed
    logger.info(
        "The past is %s. The model %s.",
        "dropped" if drops else "silenced",
        "has positions or one input length" if placed else "cannot tell where a sound lies",
    )
    if drops and has_positions:
        notes.append("This model has positions, which dropping the past shifts.")
    if not drops and any(position.far_change.values()):
        notes.append(
            "The past was replaced by silence, so that positions stay as they are. That "
            "enters what the model takes from its whole input, so histories may be too long."
        )
    return drops


def _recommend(
    changes: Changes, curves: pd.DataFrame, tolerance: float
) -> tuple[Recommendation, Estimate]:
    """The least look-ahead and history that hold together, and the change that they cause."""
    output = curves[curves.layer == changes.output]
    future, past = (output[output.side == side] for side in SIDES)

    def each_side_within(limit: float) -> Recommendation:
        return Recommendation(
            *(least(side.context_ms, side.change, limit) for side in (future, past))
        )

    ahead, back = alone = each_side_within(tolerance)
    if math.isnan(ahead + back):
        return alone, UNMEASURED
    # Each side alone is not enough if their changes add up, or if the input becomes too short for
    # its statistics. History costs no delay, so it grows first.
    stricter = [each_side_within(tolerance / 2**0.5), each_side_within(tolerance / 2)]
    amounts = future.context_ms.to_numpy()
    ladder = amounts[np.unique(np.geomspace(1, len(amounts), 12).round().astype(int) - 1)].tolist()
    pairs = [alone, *(pair for pair in stricter if not math.isnan(sum(pair)))]
    pairs += [Recommendation(ahead, ms) for ms in ladder if ms > back]
    pairs += [Recommendation(ms, ladder[-1]) for ms in ladder if ms > ahead]
    for pair in dict.fromkeys(pairs):
        if (together := changes.together(*pair)).value <= tolerance:
            return pair, together
    return NONE_IS_ENOUGH, UNMEASURED


def _decoded_layer(model: Model, options: CuttingOptions) -> str | None:
    """Only a model that writes words by CTC has one."""
    recogniser = model.recogniser
    if recogniser and recogniser.ctc and not recogniser.phones and options.wer_seconds:
        return recogniser.ctc.layer
    return None


def _utterances(
    model: Model,
    corpus: Corpus,
    options: CuttingOptions,
    rng: np.random.Generator,
    notes: list[str],
) -> list[Utterance]:
    """The speech to decode: enough for the table, and more to confirm the recommendation."""
    if not _decoded_layer(model, options):
        return []
    spoken, seconds, chosen = references(corpus, phones=False), MOST_TIMES * options.wer_seconds, []
    spoken.leave_out_copies()
    for index in rng.permutation(list(spoken.said)).tolist():
        with suppress(UnusableError):
            chosen.append(
                Utterance(utterance(corpus.recordings[index], model), spoken.as_written(index))
            )
            seconds -= corpus.recordings[index].seconds
        if seconds <= 0:
            break
    if not chosen:
        notes.append("No usable recording has a transcript, so there are no word errors.")
    return chosen


def _decode(
    cutter: Cutter, found: Survey, spoken: list[Utterance], options: CuttingOptions
) -> Decoding:
    model = cutter.runner.model
    if not spoken:
        return Decoding(
            pd.DataFrame(columns=COLUMNS), NONE_IS_ENOUGH, options.chunk, 0, UNCONFIRMED
        )
    assert model.recogniser
    assert model.recogniser.ctc
    ctc, probed = model.recogniser.ctc, cutter.runner
    framing = Framing.of(model, found.select([ctc.layer]))
    uncovered = math.ceil(cutter.uncovered * probed.framing.tick / framing.tick)
    seen = ctc.layer in probed.framing.layers
    runner = replace(probed, framing=framing) if seen else Runner(model, probed.device, framing)
    ticks = max(round(options.chunk * model.sample_rate / framing.tick), 1)
    normaliser = Normaliser.of((each.said for each in spoken), None, verbatim=False)
    first_look = options.wer_seconds * model.sample_rate
    chunks = Chunks(
        Cutter(runner, uncovered, cutter.drops), ctc.spell, spoken, normaliser, ticks, first_look
    )
    amounts = sorted({1000.0 * each for each in options.contexts})
    with progress_bar("Decoding", show=options.progress) as report:
        pair = chunks.search(amounts, options.wer_tolerance, report)
        hopeless = chunks.table().wer.iloc[-1] >= HOPELESS
        pair, confirmed = chunks.confirm(
            NONE_IS_ENOUGH if hopeless else pair, amounts, options.wer_tolerance
        )
        report(1, 1)
    chunk_seconds = ticks * framing.tick / model.sample_rate
    return Decoding(chunks.table(), pair, chunk_seconds, chunks.words, confirmed)
