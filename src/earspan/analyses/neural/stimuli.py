"""`write_stimuli`: the sequences to play in an experiment, and their table of events."""

import io
import math
import warnings
from collections import Counter
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earspan.analyses.neural.options import StimulusOptions
from earspan.errors import EarspanError, EarspanWarning
from earspan.inputs.audio.pool import Places, Pool, choose_pieces
from earspan.inputs.audio.recordings import Samples
from earspan.inputs.audio.splicing import join
from earspan.inputs.corpus.corpus import Corpus, load_corpus
from earspan.options import function_of
from earspan.results.storage import as_path, atomic, check_writable, write_table

POOL_SECONDS = 7200
HIGHEST_SAMPLE = 0.99
EARLIER_SOUNDS = [
    f"segments_[0-9]*ms_order[12]{end}.wav" for end in ("", "_stretch[0-9][0-9][0-9]")
]


class _Sequence(NamedTuple):
    """One order of one duration. Lengths are in samples."""

    length: int
    """Of a segment, without its ramps."""
    order: NDArray[np.int64]
    """The segments' numbers as they are played. They count through each source in turn."""


class _Sources(NamedTuple):
    """Excerpts as long as the longest segment, from which all segments are cut."""

    pool: Pool
    centres: Places
    length: int
    ramp: int

    def places(self, sequence: _Sequence) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each segment's source, and the sample there at which it begins."""
        source, place = np.divmod(sequence.order, self.length // sequence.length)
        return source, place * sequence.length

    def read(self, factor: float) -> Samples:
        """[source, sample], with room for the ramps."""
        return self.pool.read(self.centres, self.length + self.ramp, factor)


@function_of(StimulusOptions)
def write_stimuli(options: StimulusOptions) -> Path:
    """Write a WAV file for each duration in each of two orders. Gives the path of `events.tsv`.

    Short segments are cut from the long ones, so each is also heard in its natural context.
    """
    folder = as_path(options.out)
    events = folder / "events.tsv"
    sounds = [
        folder / f"segments_{ms:04d}ms_order{order}{_suffix(factor)}.wav"
        for factor in options.factors
        for ms in options.durations_by_ms
        for order in (1, 2)
    ]
    if len(set(sounds)) < len(sounds):
        raise EarspanError("Stretch factors must differ by 0.01 or more, since they name files.")
    stale = {each for pattern in EARLIER_SOUNDS for each in folder.glob(pattern)} - set(sounds)
    check_writable([events, *sounds, *stale], overwrite=options.overwrite)

    corpus = load_corpus(options.audio, sample_rate=options.sample_rate)
    sample_rate = options.sample_rate or _commonest_sample_rate(corpus)
    pieces = choose_pieces(corpus.recordings, POOL_SECONDS, options.seed)
    pool = Pool(corpus.recordings, pieces, sample_rate=sample_rate, stretch=options.factors)
    with closing(pool):
        notes, rng = corpus.left_out(pool.skipped), np.random.default_rng(options.seed)
        sequences = _draw_sequences(options, sample_rate, rng)
        sources = _draw_sources(pool, sequences, round(options.crossfade * sample_rate), rng, notes)
        excerpts = {factor: sources.read(factor) for factor in options.factors}
        gain = min(HIGHEST_SAMPLE / max(np.abs(each).max() for each in excerpts.values()), 1)
        with atomic(events, *sounds) as (events_draft, *drafts):
            tables: list[pd.DataFrame] = []
            for draft, (factor, sequence) in zip(drafts, product(excerpts, sequences), strict=True):
                _write_sound(draft, gain * _sound(sequence, sources, excerpts[factor]), sample_rate)
                table = _events(sequence, sources, factor, draft.name, corpus)
                tables.append(table.assign(trigger=len(tables) + 1))
            write_table(pd.concat(tables), events_draft, digits=10)
    for file in stale:  # they are in no table now, so they must not be played
        file.unlink()
    for note in notes:
        warnings.warn(note, EarspanWarning, stacklevel=3)
    return events


def _commonest_sample_rate(corpus: Corpus) -> int:
    counts = Counter(recording.sample_rate for recording in corpus.recordings)
    return int(max(counts, key=counts.__getitem__, default=16_000))


def _suffix(factor: float) -> str:
    """In percent, since a MATLAB variable of that name could not have a point."""
    return "" if factor == 1 else f"_stretch{round(100 * factor):03d}"


def _draw_sequences(
    options: StimulusOptions, sample_rate: int, rng: np.random.Generator
) -> list[_Sequence]:
    """Two orders of the same segments for each duration, from short to long."""
    sequences = []
    for duration in options.durations_by_ms.values():
        length, count = round(duration * sample_rate), int(options.seconds / duration + 1e-9)
        sequences += [_Sequence(length, rng.permutation(count)) for _ in range(2)]
    return sequences


def _draw_sources(
    pool: Pool, sequences: list[_Sequence], ramp: int, rng: np.random.Generator, notes: list[str]
) -> _Sources:
    """Excerpts that share only their ramps, since shared sound would correlate.

    Each piece of the pool is tiled with excerpts from a random start, and tiles are drawn.
    """
    longest = sequences[-1].length
    count = max(math.ceil(len(each.order) / (longest // each.length)) for each in sequences)
    # In unstretched audio, of which compressed speech takes the most.
    whole = pool.source_length(longest + ramp)
    step = whole - ramp
    tiles, spare = np.divmod((pool.lengths - ramp - 1).clip(min=0), step)
    if tiles.sum() < count:
        problem = (
            f"Too little audio: the sequences need {count} excerpts of "
            f"{step / pool.sample_rate:.3g} s, and the recordings hold {tiles.sum()}. Give "
            "more or longer ones, or fewer seconds."
        )
        raise EarspanError(" ".join([problem, *notes]))
    first_centres = pool.starts + rng.integers(spare + 1) + whole // 2
    drawn = np.sort(rng.choice(tiles.sum(), count, replace=False))
    piece = tiles.cumsum().searchsorted(drawn, side="right")
    within_piece = drawn - (tiles.cumsum() - tiles)[piece]
    return _Sources(pool, first_centres[piece] + within_piece * step, longest, ramp)


def _sound(sequence: _Sequence, sources: _Sources, excerpts: Samples) -> NDArray[Any]:
    ramp = sources.ramp
    segments = sliding_window_view(excerpts, sequence.length + ramp, axis=1)[
        sources.places(sequence)
    ]
    # A silent segment closes the loop, so that the sequence fades in and out.
    looped = join(np.concatenate([segments, 0 * segments[:1]])[None], ramp)[0]
    sound = looped[: len(segments) * sequence.length + ramp - ramp // 2]
    sound[: ramp // 2] *= np.linspace(0, 1, ramp // 2)
    return sound


def _write_sound(file: Path, sound: NDArray[Any], sample_rate: int) -> None:
    encoded = io.BytesIO()  # libsndfile could not report a full disk
    soundfile.write(encoded, sound, sample_rate, "PCM_24", format="WAV")
    file.write_bytes(encoded.getbuffer())


def _events(
    sequence: _Sequence, sources: _Sources, factor: float, file_name: str, corpus: Corpus
) -> pd.DataFrame:
    """A row for each segment, with where it is played and where it came from."""
    pool, labels, onsets = sources.pool, [], []
    for centre in sources.centres:
        index = pool.starts.searchsorted(centre, side="right") - 1
        piece = pool.pieces[index]
        piece_onset = piece.start / corpus.recordings[piece.recording].sample_rate
        in_piece = round((centre - pool.starts[index]) * factor) - sources.length // 2
        labels.append(corpus.label(piece.recording))
        onsets.append(piece_onset * factor + in_piece / pool.sample_rate)
    source, offset = sources.places(sequence)
    return pd.DataFrame(
        {
            "onset": np.arange(len(sequence.order)) * sequence.length / pool.sample_rate,
            "duration": sequence.length / pool.sample_rate,
            "stim_file": file_name,
            "segment": sequence.order,
            "source": np.array(labels)[source],
            "source_onset": np.array(onsets)[source] + offset / pool.sample_rate,
            "crossfade": sources.ramp / pool.sample_rate,
            "stretch": factor,
        }
    )
