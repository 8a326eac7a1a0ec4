"""`write_stimuli`: the sequences to play in an experiment, and their table of events."""

import io
import warnings
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import soundfile
from numpy.typing import NDArray

from earspan.analyses.neural.options import StimulusOptions
from earspan.errors import EarspanError, EarspanWarning
from earspan.inputs.audio.pool import Places, Pool, choose_pieces
from earspan.inputs.audio.splicing import join
from earspan.inputs.corpus.corpus import Corpus, load_corpus
from earspan.options import function_of
from earspan.results.storage import as_path, atomic, check_writable, write_table

POOL_SECONDS = 7200
HIGHEST_SAMPLE = 0.99


class _Sequence(NamedTuple):
    """One order of one duration. Lengths are in samples."""

    length: int
    """Of a segment, without its ramps."""
    ramp: int
    centres: Places
    """Of the segments in the pool, by their numbers."""
    order: NDArray[np.int64]
    """The segments' numbers as they are played."""

    def segments(self, pool: Pool) -> NDArray[Any]:
        """[segment, sample], in order and with room for the ramps."""
        return pool.read(self.centres[self.order], self.length + self.ramp)


@function_of(StimulusOptions)
def write_stimuli(options: StimulusOptions) -> Path:
    """Write a WAV file for each duration in each of two orders. Gives the path of `events.tsv`."""
    folder = as_path(options.out)
    events = folder / "events.tsv"
    sounds = [
        folder / f"segments_{ms:04d}ms_order{order}.wav"
        for ms in options.durations_by_ms
        for order in (1, 2)
    ]
    stale = set(folder.glob("segments_[0-9]*ms_order[12].wav")) - set(sounds)
    check_writable([events, *sounds, *stale], overwrite=options.overwrite)

    corpus = load_corpus(options.audio, sample_rate=options.sample_rate)
    sample_rate = options.sample_rate or _commonest_sample_rate(corpus)
    pieces = choose_pieces(corpus.recordings, POOL_SECONDS, options.seed)
    with closing(Pool(corpus.recordings, pieces, sample_rate=sample_rate)) as pool:
        notes = corpus.left_out(pool.skipped)
        sequences = _draw_sequences(pool, options, notes)
        peak = max(np.abs(first_order.segments(pool)).max() for first_order in sequences[::2])
        gain = min(HIGHEST_SAMPLE / peak, 1)
        with atomic(events, *sounds) as (events_draft, *drafts):
            tables = []
            for draft, sequence in zip(drafts, sequences, strict=True):
                _write_sound(draft, _sound(sequence, pool, gain), sample_rate)
                tables.append(_events(sequence, draft.name, corpus, pool))
            write_table(pd.concat(tables), events_draft, digits=10)
    for file in stale:  # they are in no table now, so they must not be played
        file.unlink()
    for note in notes:
        warnings.warn(note, EarspanWarning, stacklevel=3)
    return events


def _commonest_sample_rate(corpus: Corpus) -> int:
    counts = Counter(recording.sample_rate for recording in corpus.recordings)
    return int(max(counts, key=counts.__getitem__, default=16_000))


def _draw_sequences(pool: Pool, options: StimulusOptions, notes: list[str]) -> list[_Sequence]:
    """Two orders of the same segments for each duration, from short to long."""
    rng, ramp = np.random.default_rng(options.seed), round(options.crossfade * pool.sample_rate)
    sequences = []
    for duration in options.durations_by_ms.values():
        length, count = round(duration * pool.sample_rate), int(options.seconds / duration + 1e-9)
        centres = _separate_centres(pool, count, length, ramp, rng, notes)
        sequences += [_Sequence(length, ramp, centres, rng.permutation(count)) for _ in range(2)]
    return sequences


def _separate_centres(
    pool: Pool, count: int, length: int, ramp: int, rng: np.random.Generator, notes: list[str]
) -> Places:
    """The centres of excerpts that share only their ramps, since shared sound would correlate.

    Each piece of the pool is tiled with excerpts from a random start, and tiles are drawn.
    """
    tiles, spare = np.divmod((pool.lengths - ramp - 1).clip(min=0), length)
    if tiles.sum() < count:
        problem = (
            f"Too little audio: a sequence needs {count} excerpts of "
            f"{length / pool.sample_rate:.3g} s, and the recordings hold {tiles.sum()}. Give "
            "more or longer ones, or fewer seconds."
        )
        raise EarspanError(" ".join([problem, *notes]))
    first_centres = pool.starts + rng.integers(spare + 1) + (length + ramp) // 2
    drawn = rng.choice(tiles.sum(), count, replace=False)
    piece = tiles.cumsum().searchsorted(drawn, side="right")
    within_piece = drawn - (tiles.cumsum() - tiles)[piece]
    return first_centres[piece] + within_piece * length


def _sound(sequence: _Sequence, pool: Pool, gain: float) -> NDArray[Any]:
    segments, ramp = sequence.segments(pool) * gain, sequence.ramp
    # A silent segment closes the loop, so that the sequence fades in and out.
    looped = join(np.concatenate([segments, 0 * segments[:1]])[None], ramp)[0]
    sound = looped[: len(segments) * sequence.length + ramp - ramp // 2]
    sound[: ramp // 2] *= np.linspace(0, 1, ramp // 2)
    return sound


def _write_sound(file: Path, sound: NDArray[Any], sample_rate: int) -> None:
    encoded = io.BytesIO()  # libsndfile could not report a full disk
    soundfile.write(encoded, sound, sample_rate, "PCM_24", format="WAV")
    file.write_bytes(encoded.getbuffer())


def _events(sequence: _Sequence, file_name: str, corpus: Corpus, pool: Pool) -> pd.DataFrame:
    """A row for each segment, with where it is played and where it came from."""
    sources, source_onsets = [], []
    for onset in sequence.centres[sequence.order] - sequence.length // 2:
        index = pool.starts.searchsorted(onset, side="right") - 1
        piece = pool.pieces[index]
        piece_onset = piece.start / corpus.recordings[piece.recording].sample_rate
        sources.append(corpus.label(piece.recording))
        source_onsets.append(piece_onset + (onset - pool.starts[index]) / pool.sample_rate)
    return pd.DataFrame(
        {
            "onset": np.arange(len(sequence.order)) * sequence.length / pool.sample_rate,
            "duration": sequence.length / pool.sample_rate,
            "stim_file": file_name,
            "segment": sequence.order,
            "source": sources,
            "source_onset": source_onsets,
            "crossfade": sequence.ramp / pool.sample_rate,
        }
    )
